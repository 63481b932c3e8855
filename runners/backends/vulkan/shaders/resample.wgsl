// Resizes the middle axis of (outer, size, inner) texels to `count`. Result `k` lies at the
// coordinate (k + shift) step - back.
const NEAREST = 0;
const LINEAR = 1;
const CUBIC = 2;
const KEYS = -0.75;

fn texel(line: i32, place: i32) -> vec4<f32> {
    return x(line + clamp(place, 0, p.size - 1) * p.inner);
}

fn near(d: f32) -> f32 {
    return ((KEYS + 2.0) * d - (KEYS + 3.0)) * d * d + 1.0;
}

fn far(d: f32) -> f32 {
    return KEYS * (d - 1.0) * (d - 2.0) * (d - 2.0);
}

// k size / count, rounded down or with `up` up, without forming the whole product.
fn border(k: i32, up: i32) -> i32 {
    return k * (p.size / p.count) + (k * (p.size % p.count) + up * (p.count - 1)) / p.count;
}

fn run(i: i32) {
    if i >= p.threads { return; }
    let k = i / p.inner % p.count;
    let line = i / p.inner / p.count * p.size * p.inner + i % p.inner;
    var centre = (f32(k) + p.shift) * p.step - p.back;
    if p.mode == LINEAR { centre = max(centre, 0.0); }
    let left = i32(floor(centre));
    let t = centre - floor(centre);
    var value = vec4(0.0);
    switch p.mode {
        case NEAREST: { value = texel(line, left); }
        case LINEAR: { value = (1.0 - t) * texel(line, left) + t * texel(line, left + 1); }
        case CUBIC: {
            value = far(1.0 + t) * texel(line, left - 1) + near(t) * texel(line, left)
                + near(1.0 - t) * texel(line, left + 1) + far(2.0 - t) * texel(line, left + 2);
        }
        default: {
            let first = border(k, 0);
            let end = border(k + 1, 1);
            for (var place = first; place < end; place++) { value += x(line + place * p.inner); }
            value /= f32(end - first);
        }
    }
    set_y(i, value);
}
