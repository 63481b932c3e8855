// (outer, channels, inner) to (outer, channels / 4, inner) texels. Spare lanes are zero.
fn run(i: i32) {
    if i >= p.threads { return; }
    let slices = (p.channels + 3) / 4;
    let channel = i / p.inner % slices * 4;
    let first = (i / p.inner / slices * p.channels + channel) * p.inner + i % p.inner;
    var texel = vec4(x(first), 0.0, 0.0, 0.0);
    if channel + 1 < p.channels { texel.y = x(first + p.inner); }
    if channel + 2 < p.channels { texel.z = x(first + 2 * p.inner); }
    if channel + 3 < p.channels { texel.w = x(first + 3 * p.inner); }
    set_y(i, texel);
}
