#include "gates"

fn run(i: i32) {
    if i >= p.threads { return; }
    let at = first_gate(i, 4);
    let admitted = logistic(joined(at)) * squashed(joined(at + 2 * p.width));
    let kept = logistic(joined(at + p.width)) * state(i) + admitted;
    set_cell(i, kept);
    set_hidden(i, logistic(joined(at + 3 * p.width)) * squashed(kept));
}
