// In two passes, since the mean of the squares less the square of the mean cancels.
#include "rows"

fn run(i: i32) {
    let row = row_of(i);
    let centre = row_sum(i, row) / f32(p.length);
    var squares = 0.0;
    for (var k = row.member; k < row.length; k += p.team) {
        let deviation = x(place(row, k)) - centre;
        squares += deviation * deviation;
    }
    squares = fold(i, squares, false);
    if row.leads {
        set_mean(row.index, centre);
        set_variance(row.index, squares / p.divisor);
    }
}
