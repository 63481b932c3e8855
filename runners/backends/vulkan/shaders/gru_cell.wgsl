#include "gates"

fn run(i: i32) {
    if i >= p.threads { return; }
    let at = first_gate(i, 3);
    let reset = logistic(joined(at));
    let update = logistic(joined(at + p.width));
    let fresh = squashed(fed(at + 2 * p.width) + reset * recurring(at + 2 * p.width));
    set_hidden(i, (1.0 - update) * fresh + update * state(i));
}
