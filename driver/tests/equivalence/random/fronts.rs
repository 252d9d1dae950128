//! Programs whose points wait for each other: stencils in place, dynamic programmes, and triangular solvers.

use super::choices::Choices;

/// Each array has so many rows and columns.
const SIDE: i64 = 12;

struct Writer<'a> {
    choices: &'a mut Choices,
    element: &'static str,
    lines: Vec<String>,
}

impl<'a> Writer<'a> {
    fn new(choices: &'a mut Choices, element: &'static str) -> Self {
        Self { choices, element, lines: Vec::new() }
    }

    fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn define(&mut self, text: &str) -> String {
        let name = format!("%v{}", self.lines.len());
        self.line(format!("{name} = {text}"));
        name
    }

    /// `cell` is such as `%a[%i, %j]`.
    fn typed(&self, cell: &str) -> String {
        let shape = match cell.starts_with("%flat") {
            true => format!("{}x", SIDE * SIDE),
            false => format!("{SIDE}x").repeat(1 + cell.matches(',').count()),
        };
        format!("{cell} : memref<{shape}{}>", self.element)
    }

    fn load(&mut self, cell: &str) -> String {
        self.define(&format!("affine.load {}", self.typed(cell)))
    }

    fn store(&mut self, value: &str, cell: &str) {
        self.line(format!("affine.store {value}, {}", self.typed(cell)));
    }

    fn apply(&mut self, operator: &str, left: &str, right: &str) -> String {
        self.define(&format!("arith.{operator} {left}, {right} : {}", self.element))
    }

    /// All of `values` in one, by operators for which their order matters.
    fn mix(&mut self, values: &[String]) -> String {
        values[1..].iter().fold(values[0].clone(), |all, value| {
            let operator = match self.element {
                "f32" => self.choices.pick(&["addf", "subf", "mulf"]),
                _ => self.choices.pick(&["subi", "xori", "addi", "maxsi"]),
            };
            self.apply(operator, &all, value)
        })
    }

    /// A number that follows from `counter`, or a constant.
    fn of_counter(&mut self, counter: &str) -> String {
        if self.element == "f32" || self.choices.percent(40) {
            return self.choices.pick(&["%zero", "%one"]).to_owned();
        }
        self.define(&format!("arith.index_cast {counter} : index to {}", self.element))
    }

    /// With the arguments `%a`, `%b` (matrices), `%x`, `%y`, `%flat` (vectors) and `%n`, which is at most 7.
    fn function(self) -> String {
        let Self { element, lines, .. } = self;
        let flat = format!("memref<{}x{element}>", SIDE * SIDE);
        let point = if element == "f32" { ".0" } else { "" };
        let [matrix, vector] =
            [format!("memref<{SIDE}x{SIDE}x{element}>"), format!("memref<{SIDE}x{element}>")];
        format!(
            "func.func @kernel(%a: {matrix}, %b: {matrix}, %x: {vector}, %y: {vector}, %flat: {flat}, %size: i32) {{
%zero = arith.constant 0{point} : {element}
%one = arith.constant 1{point} : {element}
%seven = arith.constant 7 : i32
%held = arith.minsi %size, %seven : i32
%n = arith.index_cast %held : i32 to index
{}
return
}}
",
            lines.join("\n")
        )
    }

    fn end(&mut self, least: i64, greatest: i64) -> String {
        if self.choices.percent(15) {
            "%n".to_owned()
        } else {
            self.choices.within(least, greatest).to_string()
        }
    }

    /// The values that a point reads besides its table.
    fn feeds(&mut self) -> Vec<String> {
        let cells = ["%x[%i]", "%x[%j - 1]", "%b[%i, %j]", "%x[3]", "%b[%j, %i + 1]"];
        (0..self.choices.below(3))
            .map(|_| self.choices.pick(&cells))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|cell| self.load(cell))
            .collect()
    }

    /// Sweeps in place over a matrix, whose subscripts may be turned, reversed or flattened, or over a vector.
    fn stencil(&mut self) {
        let layout = self.choices.below(6);
        let cell = |rows: i64, columns: i64| match layout {
            0 => format!("%y[%j + {columns}]"),
            1 => format!("%a[%j + {columns}, %i + {rows}]"),
            2 => format!("%a[11 - %i - {rows}, 11 - %j - {columns}]"),
            3 => format!("%flat[(%i + {rows}) * {SIDE} + %j + {columns}]"),
            _ => format!("%a[%i + {rows}, %j + {columns}]"),
        };
        let is_swept = layout != 0 && self.choices.percent(65);
        let [sweeps, rows, columns] = [self.end(1, 5), self.end(4, 10), self.end(5, 10)];
        self.line(if is_swept {
            format!("affine.for %t = 0 to {sweeps} {{")
        } else {
            String::new()
        });
        self.line(format!("affine.for %i = 2 to {rows} {{\naffine.for %j = 2 to {columns} {{"));
        let mut offsets = vec![(0, self.choices.pick(&[-1, -1, 1, -2]))];
        for _ in 0..self.choices.below(4) {
            let reach = self.choices.pick(&[1, 1, 2]);
            offsets.push((self.choices.within(-reach, reach), self.choices.within(-reach, reach)));
        }
        let mut values: Vec<String> =
            offsets.into_iter().map(|(rows, columns)| self.load(&cell(rows, columns))).collect();
        values.extend(self.feeds());
        values.extend(
            self.choices.percent(20).then(|| self.of_counter(if is_swept { "%t" } else { "%i" })),
        );
        let value = self.mix(&values);
        let is_guarded = self.choices.percent(15);
        self.line(if is_guarded {
            "affine.if affine_set<(i, j) : (i + j - 6 >= 0)>(%i, %j) {"
        } else {
            ""
        });
        self.store(&value, &cell(0, 0));
        self.line("}".repeat(2 + usize::from(is_swept) + usize::from(is_guarded)));
    }

    /// Sets the first two rows and columns of `table`. Tells whether the columns are left to the nest.
    fn borders(&mut self, table: &str) -> bool {
        self.line(format!("affine.for %k = 0 to {SIDE} {{"));
        let style = self.choices.below(4);
        let value = if style == 3 { self.load("%x[%k]") } else { self.of_counter("%k") };
        if style == 0 {
            self.line(format!("affine.for %m = 0 to {SIDE} {{"));
            self.store(&value, &format!("{table}[%m, %k]"));
            self.line("}");
        }
        for side in ["0, %k", "1, %k", "%k, 1", "%k, 0"].into_iter().take([0, 2, 4, 4][style]) {
            self.store(&value, &format!("{table}[{side}]"));
        }
        self.line("}");
        style == 1
    }

    /// A table that is filled from its borders, and then read in one of several ways.
    fn programme(&mut self) {
        let element = self.element;
        let table = self.choices.pick(&["%table", "%table", "%a"]);
        self.line(format!("%table = memref.alloca() : memref<{SIDE}x{SIDE}x{element}>"));
        let starts_rows = self.borders(table);
        let [rows, columns] = [self.end(4, 11), self.end(5, 11)];
        let sums = (element != "f32" && self.choices.percent(25))
            .then(|| self.choices.pick(&["addi", "maxsi"]));
        let head = |level: usize, range: String, initial: &str| match sums {
            Some(_) => format!(
                "%sum{level} = affine.for {range} iter_args(%part{level} = {initial}) -> {element} {{"
            ),
            None => format!("affine.for {range} {{"),
        };
        self.line(head(0, format!("%i = 2 to {rows}"), "%one"));
        for column in (0..2).filter(|_| starts_rows) {
            let value = self.of_counter("%i");
            self.store(&value, &format!("{table}[%i, {column}]"));
        }
        let hoisted = self.choices.percent(30).then(|| self.load("%x[%i - 1]"));
        self.line(head(1, format!("%j = 2 to {columns}"), "%part0"));
        let mut offsets = vec![(0, 1)];
        offsets.extend(
            [(1, 0), (1, 1), (2, 1), (1, 2)].into_iter().filter(|_| self.choices.percent(50)),
        );
        let cells = offsets.iter().map(|(up, left)| format!("{table}[%i - {up}, %j - {left}]"));
        let mut values: Vec<String> = cells.map(|cell| self.load(&cell)).collect();
        values.extend(self.feeds().into_iter().chain(hoisted));
        let value = self.mix(&values);
        self.store(&value, &format!("{table}[%i, %j]"));
        if let Some(operator) = sums {
            let next = self.apply(operator, "%part1", &value);
            self.line(format!(
                "affine.yield {next} : {element}\n}}\naffine.yield %sum1 : {element}\n}}"
            ));
            self.store("%sum0", "%y[0]");
        } else {
            self.line("}}");
        }
        self.readers(table, [&rows, &columns]);
    }

    fn readers(&mut self, table: &str, [rows, columns]: [&str; 2]) {
        let element = self.element;
        if ![rows, columns].contains(&"%n") {
            let corner = self.load(&format!("{table}[{rows} - 1, {columns} - 1]"));
            self.store(&corner, "%y[1]");
        }
        let first = self.choices.pick(&[2, 2, 1, 3]);
        self.line(format!(
            "%all = affine.for %i = {first} to {rows} iter_args(%outer = %one) -> {element} {{"
        ));
        self.line(format!(
            "%row = affine.for %j = {first} to {columns} iter_args(%inner = %outer) -> {element} {{"
        ));
        let cell = self.load(&format!("{table}[%i, %j]"));
        let operator =
            if element == "f32" { "addf" } else { self.choices.pick(&["maxsi", "addi", "minui"]) };
        let next = self.apply(operator, "%inner", &cell);
        self.line(format!(
            "affine.yield {next} : {element}\n}}\naffine.yield %row : {element}\n}}"
        ));
        self.store("%all", "%y[2]");
    }

    /// `cell` less the products of `factors` over `%k` in `range`, then perhaps mixed with `pivot`.
    fn sum(&mut self, cell: &str, range: &str, factors: [&str; 2], pivot: Option<&str>) {
        let element = self.element;
        let term = |writer: &mut Self, sum: &str| {
            let [left, right] = factors.map(|factor| writer.load(factor));
            let product = writer.apply("mulf", &left, &right);
            writer.apply("subf", sum, &product)
        };
        let sum = if self.choices.percent(50) {
            let first = self.load(cell);
            let sum = self.define(&format!(
                "affine.for %k = {range} iter_args(%sum = {first}) -> {element} {{"
            ));
            let next = term(self, "%sum");
            self.line(format!("affine.yield {next} : {element}\n}}"));
            sum
        } else {
            self.line(format!("affine.for %k = {range} {{"));
            let sum = self.load(cell);
            let next = term(self, &sum);
            self.store(&next, cell);
            self.line("}");
            self.load(cell)
        };
        let values: Vec<String> =
            [sum].into_iter().chain(pivot.map(|pivot| self.load(pivot))).collect();
        let value = self.mix(&values);
        self.store(&value, cell);
    }
}

/// A stencil in place, or a dynamic programme.
pub fn grid(choices: &mut Choices) -> String {
    let element = choices.pick(&["i16", "f32", "i32"]);
    let mut writer = Writer::new(choices, element);
    if writer.choices.percent(50) {
        writer.stencil()
    } else {
        writer.programme()
    }
    writer.function()
}

/// A factorisation, a solver, or a product with a triangle.
pub fn triangle(choices: &mut Choices) -> String {
    let mut writer = Writer::new(choices, "f32");
    let (first, end) = (writer.choices.below(2), writer.end(3, 9));
    let at = |counter: &str, offset: i64| format!("affine_map<(d) -> (d + {offset})>({counter})");
    let to = |counter: &str| format!("{first} to {}", at(counter, 0));
    writer.line(format!("affine.for %i = {first} to {end} {{"));
    match writer.choices.below(5) {
        0 => {
            writer.line(format!("affine.for %j = {} {{", to("%i")));
            writer.sum("%a[%i, %j]", &to("%j"), ["%a[%i, %k]", "%a[%j, %k]"], Some("%a[%j, %j]"));
            writer.line("}");
            writer.sum("%a[%i, %i]", &to("%i"), ["%a[%i, %k]", "%a[%i, %k]"], Some("%x[%i]"));
        }
        1 => {
            writer.line(format!("affine.for %j = {} {{", to("%i")));
            writer.sum("%a[%i, %j]", &to("%j"), ["%a[%i, %k]", "%a[%k, %j]"], Some("%a[%j, %j]"));
            writer.line(format!("}}\naffine.for %j = {} to {end} {{", at("%i", 0)));
            writer.sum("%a[%i, %j]", &to("%i"), ["%a[%i, %k]", "%a[%k, %j]"], None);
            writer.line("}");
        }
        2 => writer.sum("%y[%i]", &to("%i"), ["%b[%i, %k]", "%y[%k]"], Some("%b[%i, %i]")),
        3 => {
            writer.line(format!("affine.for %j = 0 to {} {{", at("%i", 1)));
            writer.sum("%a[%i, %j]", "0 to 4", ["%b[%i, %k]", "%b[%j, %k]"], Some("%x[%j]"));
            writer.line("}");
        }
        _ => {
            writer.line("affine.for %j = 0 to 5 {");
            let below = format!("{} to {end}", at("%i", 1));
            writer.sum("%a[%i, %j]", &below, ["%b[%k, %i]", "%a[%k, %j]"], Some("%x[0]"));
            writer.line("}");
        }
    }
    writer.line("}");
    writer.function()
}
