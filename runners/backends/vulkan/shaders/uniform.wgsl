#include "walk"
#include "threefry"

fn run(i: i32) {
    if i >= p.threads { return; }
    // `least` and `most` are numbers of the result's dtype, so no rounding leaves the range.
    set_y(locate(i).x, clamp(p.low + p.span * draws(p.key, i).x, p.least, p.most));
}
