#include "walk"

fn run(i: i32) {
    if i >= p.threads { return; }
    let at = locate(i);
    set_y(at.y, x(at.x));
}
