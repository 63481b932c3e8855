// Four filters a thread. A transposed convolution gathers from the inputs that reach its output.
#include "window"

fn reaching(stop: vec2<i32>, tap: i32) -> i32 {
    let spread = stop - offset_of(tap);
    if any(spread < vec2(0)) || any(spread % p.stride != vec2(0)) { return -1; }
    return flat(spread / p.stride);
}

fn run(i: i32) {
    if i >= p.threads { return; }
    let stop = stop_of(i);
    let area = p.size.x * p.size.y;
    let taps = p.kernel.x * p.kernel.y;
    let image = plane_of(i) / p.slices * p.depth * area;
    let slice = plane_of(i) % (p.groups * p.slices);
    var total = vec4(0.0);
    for (var tap = 0; tap < taps; tap++) {
        let source = select(under(stop, tap), reaching(stop, tap), p.transposed != 0);
        if source < 0 { continue; }
        for (var k = 0; k < p.depth; k++) {
            let b = 4 * ((slice * taps + tap) * p.depth + k);
            total += mat4x4(w(b), w(b + 1), w(b + 2), w(b + 3)) * x(image + k * area + source);
        }
    }
    set_y(i, total + bias(slice));
}
