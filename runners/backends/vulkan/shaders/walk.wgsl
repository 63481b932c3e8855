// Where element `i` of a shape lies in each of up to four strided tensors.
fn locate(i: i32) -> vec4<i32> {
    var rest = i;
    var places = vec4(0);
    for (var axis = p.rank - 1; axis > 0; axis--) {
        let size = p.sizes[axis].x;
        let outer = rest / size;
        places += (rest - outer * size) * p.strides[axis];
        rest = outer;
    }
    return places + rest * p.strides[0];
}
