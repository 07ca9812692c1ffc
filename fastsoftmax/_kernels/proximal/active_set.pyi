from ..._arrays import Array

def minimise_on_faces(
    lower: Array, order: Array, start: Array, gradient: Array, rise: Array, fall: Array
) -> tuple[Array, float, int, Array]: ...
