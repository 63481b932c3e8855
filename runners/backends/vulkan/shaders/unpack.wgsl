// The inverse of `pack`.
fn run(i: i32) {
    if i >= p.threads { return; }
    let channel = i / p.inner % p.channels;
    let first = (i / p.inner - channel) / p.channels * ((p.channels + 3) / 4);
    let texel = x((first + channel / 4) * p.inner + i % p.inner);
    set_y(i, texel[channel % 4]);
}
