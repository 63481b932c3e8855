// Strided (groups, filters, channels, taps) to blocks of 4 filters by 4 channels, in the order
// (groups, filters / 4, taps, channels / 4). A texel is a block's column: one channel of 4 filters.
fn run(i: i32) {
    if i >= p.threads { return; }
    let padded = (p.channels + 3) / 4 * 4;
    let slices = (p.filters + 3) / 4;
    let channel = i % padded;
    let tap = i / padded % p.taps;
    let slice = i / padded / p.taps;
    let lowest = slice % slices * 4;
    let first = dot(vec4(slice / slices, lowest, channel, tap), p.strides);
    var texel = vec4(0.0);
    if channel < p.channels {
        texel.x = x(first);
        if lowest + 1 < p.filters { texel.y = x(first + p.strides.y); }
        if lowest + 2 < p.filters { texel.z = x(first + 2 * p.strides.y); }
        if lowest + 3 < p.filters { texel.w = x(first + 3 * p.strides.y); }
    }
    set_y(i, texel);
}
