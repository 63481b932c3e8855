// A window that slides over planes of `p.size` texels and stops at `p.count` places. Pairs are
// (row, column).
fn plane_of(i: i32) -> i32 {
    return i / (p.count.x * p.count.y);
}

fn stop_of(i: i32) -> vec2<i32> {
    return vec2(i / p.count.y % p.count.x, i % p.count.y);
}

fn offset_of(tap: i32) -> vec2<i32> {
    return vec2(tap / p.kernel.y, tap % p.kernel.y) * p.dilation - p.before;
}

// The place in a plane, or -1 in the padding.
fn flat(place: vec2<i32>) -> i32 {
    return select(-1, place.x * p.size.y + place.y, all(place >= vec2(0)) && all(place < p.size));
}

fn under(stop: vec2<i32>, tap: i32) -> i32 {
    return flat(stop * p.stride + offset_of(tap));
}
