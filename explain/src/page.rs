//! A report as one HTML page.

use minijinja::{Value, context};
use nestfuse_hls_flow::report::{Kernel, Report};

use crate::{Explained, Fusion, Region, TaskRegion, drawing, html, text::moves};

/// What the page shows of a kernel beside its figures.
pub struct Exhibit {
    pub explained: Explained,
    /// The module before and after.
    pub sources: [String; 2],
}

/// `exhibits` has an entry for each kernel of `report`. `remarks` are put under its table.
pub fn page(
    report: &Report,
    exhibits: &[Option<Exhibit>],
    remarks: &[String],
) -> Result<String, minijinja::Error> {
    let kernels: Vec<Value> = report
        .kernels
        .iter()
        .zip(exhibits)
        .filter_map(|(figures, exhibit)| Some(kernel(figures, exhibit.as_ref()?)))
        .collect();
    let notes = [report.notes(), remarks.to_vec()].concat();
    let values = context! { rows => report.rows(), notes, kernels };
    html::render("nestfuse report", include_str!("page.html"), values)
}

fn kernel(kernel: &Kernel, Exhibit { explained, sources }: &Exhibit) -> Value {
    let fusion = |fusion: &Fusion| {
        let statements: Vec<Value> = fusion
            .statements
            .iter()
            .map(|each| context! { place => each.place, moves => moves(each.loops.clone(), each.shift.clone()) })
            .collect();
        context! { nests => fusion.nests, spaces => fusion.spaces, statements }
    };
    let region = |region: &Region| context! { graph => drawing::graph(region), fusions => region.fusions.iter().map(fusion).collect::<Vec<_>>() };
    let regions: Vec<Value> = explained.regions.iter().map(region).collect();
    let task_region = |region: &TaskRegion| context! { times => region, graph => region.graph() };
    let task_regions: Vec<Value> = explained.task_regions().iter().map(task_region).collect();
    let sources = sources.each_ref().map(|text| text.trim_end().lines().collect::<Vec<_>>());
    context! { name => kernel.name(), before => kernel.before, after => kernel.after, explained, regions, task_regions, sources }
}
