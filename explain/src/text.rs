//! An explanation as plain text.

use minijinja::{Environment, Value, context};
use nestfuse_schedule::remark::RemarkKind::{
    GaveUp, Limit, NotModelled, NotSkewed, NotStreamed, Overlap, Unspent,
};
use tabled::{
    Table,
    settings::{Padding, Style},
};

use crate::{Explained, Explanation, Layer, TaskRegion};

/// How much is said of a network. Any other function is always described in full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Layers,
    All,
}

impl Explanation {
    pub fn text(&self, detail: Detail) -> Result<String, minijinja::Error> {
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        templates.add_function("moves", moves);
        let tables: Vec<_> = self.functions.iter().map(table).collect();
        let timelines = |function: &Explained| -> Vec<Vec<String>> {
            function.task_regions().iter().map(TaskRegion::lines).collect()
        };
        let timelines: Vec<_> = self.functions.iter().map(timelines).collect();
        let omissions: [&str; 7] =
            [NotModelled, NotSkewed, NotStreamed, GaveUp, Limit, Overlap, Unspent].map(Into::into);
        let all = detail == Detail::All;
        let context = context! { tables, timelines, omissions, all, ..Value::from_serialize(self) };
        templates.render_str(include_str!("explanation.txt"), context)
    }
}

/// The lines of a table of layers. Positions in the function's own file are given without its name.
fn table(Explained { layers, place, .. }: &Explained) -> Vec<String> {
    let file = format!("{}:", place.position.rsplitn(3, ':').last().unwrap_or_default());
    let row = |layer: &Layer| {
        let sizes =
            layer.shape.iter().map(|size| size.map_or("?".to_owned(), |size| size.to_string()));
        let slowest = layer.slowest.as_ref();
        let limit = slowest
            .and_then(|timing| timing.limit.as_ref())
            .map(|limit| format!("limited by {limit}"));
        let fusion = layer.fused_with.as_ref().map(|position| format!("fused with {position}"));
        [
            layer.place.position.replace(&file, ""),
            layer.operations.join(" + "),
            sizes.collect::<Vec<_>>().join("x"),
            format!("{} -> {}", layer.nests[0], layer.nests[1]),
            layer.cycles.map(|[before, after]| format!("{before} -> {after}")).unwrap_or_default(),
            slowest.map(|timing| timing.ii.to_string()).unwrap_or_default(),
            limit.or(fusion).unwrap_or_default().replace(&file, ""),
        ]
    };
    let header = ["at", "operations", "result", "nests", "cycles", "II", ""].map(str::to_owned);
    let mut table = Table::from_iter([header].into_iter().chain(layers.iter().map(row)));
    table.with(Style::empty()).with(Padding::new(0, 2, 0, 0));
    table.to_string().lines().map(|line| line.trim_end().to_owned()).collect()
}

/// When a statement runs. Its loops are named `i0`, `i1` and so on, as they were written.
pub(crate) fn moves(loops: Vec<Option<usize>>, shift: Vec<i64>) -> String {
    let time = |(own, shift): (Option<usize>, i64)| match (own, shift) {
        (None, _) => shift.to_string(),
        (Some(own), 0) => format!("i{own}"),
        (Some(own), ..0) => format!("i{own} - {}", shift.unsigned_abs()),
        (Some(own), _) => format!("i{own} + {shift}"),
    };
    format!("runs at ({})", loops.into_iter().zip(shift).map(time).collect::<Vec<_>>().join(", "))
}
