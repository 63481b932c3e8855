// Each row along the middle axis of (outer, length, inner) has a team of `p.team` threads, a power
// of two. Threads past the last row get an empty one, since all must reach the barriers.
var<workgroup> partial: array<f32, WORKGROUP>;

struct Row { index: i32, start: i32, length: i32, member: i32, leads: bool }

fn row_of(i: i32) -> Row {
    let index = i / p.team;
    let start = index / p.inner * p.length * p.inner + index % p.inner;
    let exists = i < p.threads;
    return Row(index, start, select(0, p.length, exists), i % p.team, exists && i % p.team == 0);
}

fn place(row: Row, k: i32) -> i32 {
    return row.start + k * p.inner;
}

// Every member gets the sum of the team's values, or the greatest.
fn fold(i: i32, value: f32, greatest: bool) -> f32 {
    let own = i % WORKGROUP;
    let member = i % p.team;
    partial[own] = value;
    for (var reach = p.team / 2; reach > 0; reach /= 2) {
        workgroupBarrier();
        if member < reach {
            let other = partial[own + reach];
            partial[own] = select(partial[own] + other, max(partial[own], other), greatest);
        }
    }
    workgroupBarrier();
    let folded = partial[own - member];
    workgroupBarrier();
    return folded;
}

fn row_sum(i: i32, row: Row) -> f32 {
    var total = 0.0;
    for (var k = row.member; k < row.length; k += p.team) { total += x(place(row, k)); }
    return fold(i, total, false);
}
