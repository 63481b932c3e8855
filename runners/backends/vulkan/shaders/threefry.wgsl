// Threefry-2x32 with 20 rounds (Salmon et al., 2011). Unlike Philox, it needs no 64-bit product.
fn round_of(v: vec2<u32>, turn: u32) -> vec2<u32> {
    let total = v.x + v.y;
    return vec2(total, ((v.y << turn) | (v.y >> (32u - turn))) ^ total);
}

fn four_rounds(v: vec2<u32>, turns: vec4<u32>) -> vec2<u32> {
    return round_of(round_of(round_of(round_of(v, turns.x), turns.y), turns.z), turns.w);
}

fn threefry(key: vec2<u32>, counter: vec2<u32>) -> vec2<u32> {
    let odd = vec4(13u, 15u, 26u, 6u);
    let even = vec4(17u, 29u, 16u, 24u);
    let parity = key.x ^ key.y ^ 0x1BD11BDAu;
    var v = four_rounds(counter + key, odd) + vec2(key.y, parity + 1u);
    v = four_rounds(v, even) + vec2(parity, key.x + 2u);
    v = four_rounds(v, odd) + vec2(key.x, key.y + 3u);
    v = four_rounds(v, even) + vec2(key.y, parity + 4u);
    return four_rounds(v, odd) + vec2(parity, key.x + 5u);
}

// Two draws from [0, 1), of 24 bits each.
fn draws(key: vec2<i32>, i: i32) -> vec2<f32> {
    return vec2<f32>(threefry(bitcast<vec2<u32>>(key), vec2(u32(i), 0u)) >> vec2(8u)) * 0x1p-24f;
}
