// Box and Muller's method. Vulkan bounds cos in [-pi, pi] only, and lets log err in sign near 1.
#include "walk"
#include "threefry"

fn run(i: i32) {
    if i >= p.threads { return; }
    let at = locate(i);
    let pair = draws(p.key, i);
    let radius = sqrt(max(-2.0 * log(1.0 - pair.x), 0.0));
    set_y(i, mean(at.x) + spread(at.y) * radius * cos(6.2831853 * (pair.y - 0.5)));
}
