#include "walk"

fn run(i: i32) {
    if i >= p.threads { return; }
    set_y(locate(i).x, p.value);
}
