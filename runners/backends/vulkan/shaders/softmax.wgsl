#include "rows"

fn run(i: i32) {
    let row = row_of(i);
    var top = 0.0;
    if row.length > 0 { top = x(row.start); }
    for (var k = row.member; k < row.length; k += p.team) { top = max(top, x(place(row, k))); }
    top = fold(i, top, true);
    var total = 0.0;
    for (var k = row.member; k < row.length; k += p.team) { total += exp(x(place(row, k)) - top); }
    total = fold(i, total, false);
    for (var k = row.member; k < row.length; k += p.team) {
        let shifted = x(place(row, k)) - top;
        set_y(place(row, k), select(exp(shifted) / total, shifted - log(total), p.logarithm != 0));
    }
}
