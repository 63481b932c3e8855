// One filter for each channel, so the lanes of a texel never mix.
#include "window"

fn run(i: i32) {
    if i >= p.threads { return; }
    let stop = stop_of(i);
    let taps = p.kernel.x * p.kernel.y;
    let image = plane_of(i) * p.size.x * p.size.y;
    let slice = plane_of(i) % p.slices;
    var total = vec4(0.0);
    for (var tap = 0; tap < taps; tap++) {
        let source = under(stop, tap);
        if source >= 0 { total += w(slice * taps + tap) * x(image + source); }
    }
    set_y(i, total + bias(slice));
}
