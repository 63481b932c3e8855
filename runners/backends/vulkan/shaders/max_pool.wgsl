#include "window"

fn run(i: i32) {
    if i >= p.threads { return; }
    let stop = stop_of(i);
    let image = plane_of(i) * p.size.x * p.size.y;
    var best = vec4(0.0);
    var chosen = vec4(-1);
    for (var tap = 0; tap < p.kernel.x * p.kernel.y; tap++) {
        let source = under(stop, tap);
        if source < 0 { continue; }
        let texel = x(image + source);
        let better = (texel > best) | (chosen < vec4(0));
        best = select(best, texel, better);
        chosen = select(chosen, vec4(source), better);
    }
    set_y(i, best);
    set_indices(i, chosen);
}
