//! Programs that are as large as is asked for.

const ARRAY: &str = "memref<64xi32>";

fn function(body: &str) -> String {
    format!("func.func @f(%a: {ARRAY}, %b: {ARRAY}, %x: i32) {{\n{body}return\n}}\n")
}

/// Nests that each read the result of the one before, through temporaries.
pub fn chain(nests: usize) -> String {
    let array = |at: usize| {
        if at == 0 {
            "%a".to_owned()
        } else if at == nests {
            "%b".to_owned()
        } else {
            format!("%t{at}")
        }
    };
    let allocations: String =
        (1..nests).map(|at| format!("%t{at} = memref.alloca() : {ARRAY}\n")).collect();
    let nest = |at: usize| {
        let (from, to) = (array(at), array(at + 1));
        format!(
            "affine.for %i = 0 to 64 {{\n%p = affine.load {from}[%i] : {ARRAY}\n%q = affine.load %a[%i] : {ARRAY}\n\
             %r = arith.{} %p, %q : i32\naffine.store %r, {to}[%i] : {ARRAY}\n}}\n",
            ["addi", "xori", "muli"][at % 3]
        )
    };
    function(&(allocations + &(0..nests).map(nest).collect::<String>()))
}

fn nested(depth: usize, trips: impl Fn(usize) -> usize) -> String {
    let loops: String =
        (0..depth).map(|at| format!("affine.for %i{at} = 0 to {} {{\n", trips(at))).collect();
    function(&format!("{loops}affine.store %x, %a[%i0] : {ARRAY}\n{}", "}\n".repeat(depth)))
}

/// For each limit's option: other options, and a program that is past it.
pub fn inputs() -> Vec<(&'static str, &'static str, String)> {
    let update = |at: usize| {
        format!(
            "%p{at} = affine.load %a[%i + {}] : {ARRAY}\naffine.store %p{at}, %a[%i + {}] : {ARRAY}\n",
            at % 31,
            at % 29
        )
    };
    let inner = |at: usize| {
        format!("affine.for %j = 0 to 4 {{\naffine.store %x, %b[%i + %j + {at}] : {ARRAY}\n}}\n")
    };
    let in_a_loop = |body: String| function(&format!("affine.for %i = 0 to 8 {{\n{body}}}\n"));
    vec![
        ("max-depth", "", nested(12, |_| 2)),
        ("max-depth", "", nested(200, |at| 1 + usize::from(at < 3))),
        ("max-statements", "", in_a_loop((0..40).map(inner).collect())),
        ("max-nests", "", chain(70)),
        ("max-body", "", in_a_loop((0..5000).map(update).collect())),
        ("max-operations", "", chain(35_000)),
        ("max-isl-operations", "max-isl-operations=300 windows=false", chain(3)),
        ("max-growth", "target=bambu max-growth=1 max-area=8", chain(1)),
    ]
}
