// A vector's pair says how many elements in a row share an entry, and how many entries it has.
fn entry(i: i32, pair: vec2<i32>) -> i32 {
    return i / pair.x % pair.y;
}

fn run(i: i32) {
    if i >= p.threads { return; }
    let k = entry(i, p.of_moments);
    let standard = (x(i) - mean(k)) * inverseSqrt(variance(k) + p.eps);
    set_y(i, standard * weight(entry(i, p.of_weight)) + bias(entry(i, p.of_bias)));
}
