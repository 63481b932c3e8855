fn run(i: i32) {
    if i >= p.threads { return; }
    set_y(i, inverseSqrt(variance(i) + p.eps));
}
