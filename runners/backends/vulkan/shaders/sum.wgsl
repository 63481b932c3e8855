#include "rows"

fn run(i: i32) {
    let row = row_of(i);
    let total = row_sum(i, row);
    if row.leads { set_y(row.index, select(total / p.divisor, total, p.divisor == 1.0)); }
}
