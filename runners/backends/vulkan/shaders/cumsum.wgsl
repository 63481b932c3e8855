// Each member adds up a stretch of the row, the team scans those totals, and each goes over its
// stretch again from the total before it.
#include "rows"

fn run(i: i32) {
    let row = row_of(i);
    let own = i % WORKGROUP;
    let stretch = (p.length + p.team - 1) / p.team;
    let first = row.member * stretch;
    let end = min(first + stretch, row.length);
    var total = 0.0;
    for (var k = first; k < end; k++) { total += x(place(row, k)); }
    partial[own] = total;
    for (var reach = 1; reach < p.team; reach *= 2) {
        workgroupBarrier();
        if row.member >= reach { total += partial[own - reach]; }
        workgroupBarrier();
        partial[own] = total;
    }
    workgroupBarrier();
    var running = 0.0;
    if row.member > 0 { running = partial[own - 1]; }
    for (var k = first; k < end; k++) {
        running += x(place(row, k));
        set_y(place(row, k), running);
    }
}
