// Pads the middle axis of (outer, size, inner) to `count` elements.
const CONSTANT = 0;
const REFLECT = 1;
const REPLICATE = 2;

fn run(i: i32) {
    if i >= p.threads { return; }
    var source = i / p.inner % p.count - p.before;
    let last = p.size - 1;
    switch p.mode {
        case CONSTANT: {
            if source < 0 || source > last {
                set_y(i, p.value);
                return;
            }
        }
        case REFLECT: { source = last - abs(last - abs(source)); }
        case REPLICATE: { source = clamp(source, 0, last); }
        default: { source = (source + p.size) % p.size; }
    }
    set_y(i, x((i / p.inner / p.count * p.size + source) * p.inner + i % p.inner));
}
