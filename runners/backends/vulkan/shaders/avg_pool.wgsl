#include "window"

fn run(i: i32) {
    if i >= p.threads { return; }
    let stop = stop_of(i);
    let image = plane_of(i) * p.size.x * p.size.y;
    var total = vec4(0.0);
    for (var tap = 0; tap < p.kernel.x * p.kernel.y; tap++) {
        let source = under(stop, tap);
        if source >= 0 { total += x(image + source); }
    }
    // `margin` is the padding that counts.
    let first = stop * p.stride - p.before;
    let counted = min(first + p.kernel, p.size + p.margin) - max(first, -p.margin);
    set_y(i, total / f32(select(counted.x * counted.y, p.divisor, p.divisor != 0)));
}
