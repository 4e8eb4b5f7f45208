"""Writes the plain loop nest for a matrix product of any sizes, types and storage."""

import re

from support.cases import Case


def product(m, n, k, a="f16", b=None, *, sum=None, out=None, layout="nn", dynamic=False, add=True) -> Case:
    """`layout` has a letter for A, B and optionally C: n as is, t transposed. `u8` and `u4` are unsigned.

    `dynamic` names the loops, of `i`, `j` and `k`, whose size is `?`; True is all.
    """
    dynamic = "ijk" if dynamic is True else dynamic or ""
    b = b or a
    wide = sum or ("i32" if a[0] in "iu" else "f64" if a == "f64" else "f32")
    out = out or wide
    axes = {
        name: pair[::-1] if order == "t" else pair
        for name, pair, order in zip("ABC", ("ik", "kj", "ij"), f"{layout}n", strict=False)
    }
    elements, sizes = {"A": a, "B": b, "C": out}, {"i": m, "j": n, "k": k}
    shapes = {name: "x".join(str(sizes[axis]) for axis in pair) for name, pair in axes.items()}
    declared = {name: "x".join("?" if axis in dynamic else str(sizes[axis]) for axis in axes[name]) for name in axes}
    types = {name: f"memref<{declared[name]}x{_signless(elements[name])}>" for name in axes}
    cells = {name: f"%{name}[%{pair[0]}, %{pair[1]}] : {types[name]}" for name, pair in axes.items()}
    views = {
        name: name + (".T" if axes[name] != pair else "") for name, pair in zip("ABC", ("ik", "kj", "ij"), strict=True)
    }

    def extent(axis, name):
        known = f"arith.constant {sizes[axis]} : index"
        return f"memref.dim %{name}, %c{axes[name].index(axis)} : {types[name]}" if axis in dynamic else known

    is_float = wide[0] != "i"
    start = f"%old = memref.load {cells['C']}\n      {_cast('start', 'old', out, wide)}"
    initial = "old" if add and out == wide else "start"
    return Case.of(f"""
// args: {" ".join(f"{name}:{elements[name]}:{shapes[name]}" for name in axes)}
// numpy: {views["C"]}[:] {"+=" if add else "="} {views["A"]} @ {views["B"]}
// expect: mma
// data: {"full" if a in ("i8", "u8") and not is_float else "small"}
func.func @main(%A: {types["A"]}, %B: {types["B"]}, %C: {types["C"]}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %M = {extent("i", "C")}
  %N = {extent("j", "C")}
  %K = {extent("k", "A")}
  scf.for %i = %c0 to %M step %c1 {{
    scf.for %j = %c0 to %N step %c1 {{
      {start if add else f"%start = arith.constant {'0.0' if is_float else 0} : {wide}"}
      %sum = scf.for %k = %c0 to %K step %c1 iter_args(%acc = %{initial}) -> ({wide}) {{
        %a = memref.load {cells["A"]}
        %b = memref.load {cells["B"]}
        {_cast("aw", "a", a, wide)}
        {_cast("bw", "b", b, wide)}
        %p = arith.mul{"f" if is_float else "i"} %{"a" if a == wide else "aw"}, %{"b" if b == wide else "bw"} : {wide}
        %next = arith.add{"f" if is_float else "i"} %acc, %p : {wide}
        scf.yield %next : {wide}
      }}
      {_cast("new", "sum", wide, out)}
      memref.store %{"sum" if out == wide else "new"}, {cells["C"]}
    }}
  }}
  return
}}
""")


def block_scaled(m, n, k, a, b, scale, run, b_order="nk"):
    weights = "B" if b_order == "nk" else "B.T"
    b_shape, b_cell = (f"{n}x{k}", "%j, %k") if b_order == "nk" else (f"{k}x{n}", "%k, %j")
    runs = -(-k // run)
    types = {
        "A": f"{m}x{k}x{a}",
        "sa": f"{m}x{runs}x{scale}",
        "B": f"{b_shape}x{b}",
        "sb": f"{n}x{runs}x{scale}",
        "C": f"{m}x{n}xf32",
    }
    scales = "[0.5, 1, 2, 4]" if scale == "f8E8M0FNU" else "[0.5, -1, 1.5, -3]"
    return Case.of(f"""
// args: {" ".join(f"{name}:{type_.rpartition('x')[2]}:{type_.rpartition('x')[0]}" for name, type_ in types.items())}
// numpy: C += (A * sa.repeat({run}, 1)[:, :{k}]) @ ({weights} * sb.repeat({run}, 1)[:, :{k}]).T
// expect: block_scale
// arch: sm_120a
// setup: r = np.random.default_rng(1); sa[:] = r.choice({scales}, sa.shape); sb[:] = r.choice({scales}, sb.shape)
func.func @main({", ".join(f"%{name}: memref<{type_}>" for name, type_ in types.items())}) {{
  affine.for %i = 0 to {m} {{
    affine.for %j = 0 to {n} {{
      affine.for %k = 0 to {k} {{
        %a = affine.load %A[%i, %k] : memref<{types["A"]}>
        %s = affine.load %sa[%i, %k floordiv {run}] : memref<{types["sa"]}>
        %b = affine.load %B[{b_cell}] : memref<{types["B"]}>
        %t = affine.load %sb[%j, %k floordiv {run}] : memref<{types["sb"]}>
        %aw = arith.extf %a : {a} to f32
        %sw = arith.extf %s : {scale} to f32
        %bw = arith.extf %b : {b} to f32
        %tw = arith.extf %t : {scale} to f32
        %x = arith.mulf %aw, %sw : f32
        %y = arith.mulf %tw, %bw : f32
        %c = affine.load %C[%i, %j] : memref<{types["C"]}>
        %d = math.fma %x, %y, %c : f32
        affine.store %d, %C[%i, %j] : memref<{types["C"]}>
      }}
    }}
  }}
  return
}}
""")


def _signless(element):
    return element.replace("u", "i")


def _cast(result, value, source, target):
    if source == target:
        return ""
    widens = _bits(source) < _bits(target)
    if source[0] not in "iu":
        op = "extf" if widens else "truncf"
    elif target[0] != "i":
        op = "uitofp" if source[0] == "u" else "sitofp"
    else:
        op = "trunci" if not widens else "extui" if source[0] == "u" else "extsi"
    return f"%{result} = arith.{op} %{value} : {_signless(source)} to {target}"


def _bits(element):
    return int(re.search(r"\d+", element)[0])
