// y = alpha a w + beta addend. A thread holds a tile of 4 by 4 results, and takes 4 terms a step.
#include "walk"

fn run(i: i32) {
    if i >= p.threads { return; }
    let tiles = (p.extent + 3) / 4;
    let corner = vec2(i / tiles.y % tiles.x, i % tiles.y) * 4;
    let batch = i / tiles.y / tiles.x;
    let at = locate(batch);
    // A tile that hangs over the last row computes that row again.
    let rows = at.x + min(corner.x + vec4(0, 1, 2, 3), vec4(p.extent.x - 1)) * p.depth;
    var tile = mat4x4<f32>();
    for (var k = 0; k < p.depth; k++) {
        let b = at.y + corner.y * p.depth + 4 * k;
        let block = mat4x4(w(b), w(b + 1), w(b + 2), w(b + 3));
        tile += block * mat4x4(a(rows.x + k), a(rows.y + k), a(rows.z + k), a(rows.w + k));
    }
    let inside = min(p.extent - corner, vec2(4));
    for (var row = 0; row < inside.x; row++) {
        for (var column = 0; column < inside.y; column++) {
            let place = corner + vec2(row, column);
            var value = p.alpha * tile[row][column];
            if p.beta != 0.0 { value += p.beta * addend(at.z + dot(place, p.addend_strides)); }
            set_y((batch * p.extent.x + place.x) * p.extent.y + place.y, value);
        }
    }
}
