// `fed` and `recurring` hold what the input and the hidden state add to each sequence's gates.
fn first_gate(i: i32, gates: i32) -> i32 {
    return i / p.width * gates * p.width + i % p.width;
}

fn logistic(z: f32) -> f32 {
    let e = exp(-abs(z));
    return select(e, 1.0, z >= 0.0) / (1.0 + e);
}

// Vulkan's tanh is sinh / cosh, which both overflow. At 10 it has rounded to 1.
fn squashed(z: f32) -> f32 {
    return tanh(clamp(z, -10.0, 10.0));
}

fn joined(at: i32) -> f32 {
    return fed(at) + recurring(at);
}
