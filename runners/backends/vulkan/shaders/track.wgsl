// Moves a running statistic towards a batch's own.
fn run(i: i32) {
    if i >= p.threads { return; }
    set_running(i * p.stride, p.kept * running(i * p.stride) + p.taken * x(i));
}
