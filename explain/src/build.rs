//! Turns the optimiser's account of a function into its description.

use std::slice::from_ref;

use nestfuse_explore::{Account, FusionAccount, RegionAccount};
use nestfuse_program::{Function, Indices, Node, Opcode, Operation, Origin, Sizes};
use nestfuse_schedule::{
    account::{self, Conflict, Pair, Spelling, Wording},
    limits::costed,
    remark::RemarkKind,
};
use nestfuse_target::{Figure, Limit, Model};
use nestfuse_transform::Design;

use crate::{
    Apart, Dependence, Edge, Explained, Fusion, LoopTiming, Nest, Note, Region, SourceText,
    Statement, TaskRegion, Timing, Uncosted, drawing, layers::layers,
};

/// How many iterations of each nest the estimate walks.
const EFFORT: u32 = 20_000;

/// One function, and what the pass made of it.
pub struct Subject<'a> {
    pub before: &'a Function,
    pub after: &'a Function,
    pub design: &'a Design,
    pub account: &'a Account,
    /// `None` for a processor, or for a function that is too large to estimate.
    pub model: Option<&'a Model>,
    pub text: &'a SourceText<'a>,
}

struct Builder<'a> {
    text: &'a SourceText<'a>,
    wording: Wording<'a>,
}

fn buffer_bytes(function: &Function) -> u64 {
    let mut bytes = 0.0;
    function.walk(&mut |node| {
        bytes += node
            .allocation()
            .filter(|&array| !function.values.is_fifo(array))
            .and_then(|array| function.values[array].as_memref()?.bytes())
            .unwrap_or(0.0)
    });
    bytes as u64
}

fn nodes_of(function: &Function) -> Vec<Node> {
    function.blocks.iter().flat_map(|block| block.nodes.clone()).collect()
}

/// The first code that the estimate would count as nothing, or as one plain operation.
fn uncosted(function: &Function, text: &SourceText) -> Option<Uncosted> {
    let reason = |node: &Node| match node.as_operation() {
        Some(Operation { opcode: Opcode::Call(callee), .. }) => {
            Some(format!("the call of @{callee}"))
        }
        Some(Operation {
            opcode: Opcode::Other | Opcode::Copy | Opcode::Fill | Opcode::Parallel,
            name,
            ..
        }) => Some(format!("`{name}`")),
        Some(_) => None,
        None => {
            let is_kept = node.as_loop().is_some_and(|affine| affine.directives.keep);
            (is_kept && costed(from_ref(node)).is_empty())
                .then(|| "a kept loop of this length".to_owned())
        }
    };
    let mut first = None;
    function.walk(&mut |node| {
        if first.is_none() {
            first = reason(node).map(|reason| Uncosted { place: text.place(node.origin), reason });
        }
    });
    first
}

impl Subject<'_> {
    pub fn explain(&self) -> Explained {
        let Self { before, after, design, account, model, text } = *self;
        let builder = Builder { text, wording: Wording::new(before, text) };
        let remarks = account.remarks.iter().filter(|remark| remark.kind != RemarkKind::Modelled);
        let mut remarks: Vec<_> = remarks.collect();
        remarks.sort_by_key(|remark| remark.origin);
        let mut regions: Vec<Region> =
            account.regions.iter().map(|region| builder.region(region)).collect();
        regions.sort_by_key(|region| region.nests.first().map(|nest| nest.number));
        let uncosted = model.and_then(|_| uncosted(before, text));
        let models = model.filter(|_| uncosted.is_none()).map(|own| own.around_pass(before, after));
        let timing_of = |nodes: &[Node], function: &Function| {
            let side = usize::from(!std::ptr::eq(function, before));
            Some(builder.timing(nodes, function, &models.as_ref()?[side]))
        };
        let timing = |function: &Function| timing_of(&nodes_of(function), function);
        Explained {
            name: before.name.clone(),
            place: text.place(before.origin),
            before: timing(before),
            after: timing(after),
            uncosted,
            layers: layers([before, after], text, &timing_of),
            buffer_bytes: [before, after].map(buffer_bytes),
            design: design.clone(),
            regions,
            apart: account.apart().into_iter().map(|pair| builder.apart(pair)).collect(),
            notes: remarks
                .into_iter()
                .map(|remark| Note {
                    kind: remark.kind.into(),
                    place: text.place(remark.origin),
                    message: remark.message.clone(),
                })
                .collect(),
        }
    }
}

impl Builder<'_> {
    /// Of `nodes`, which are in `function`.
    fn timing(&self, nodes: &[Node], function: &Function, model: &Model) -> Timing {
        let analysis = model.analyse(
            nodes,
            &function.values,
            &Indices::of(function),
            &Sizes::default(),
            EFFORT,
        );
        let pipelined = analysis.pipelines.iter().map(|pipeline| {
            (
                pipeline.origin,
                pipeline.initiations / f64::from(pipeline.interval),
                pipeline.interval.into(),
                pipeline.limit,
            )
        });
        let sequential = analysis
            .bodies
            .iter()
            .map(|body| (body.origin, body.iterations, body.states, Some(body.limit)));
        let timing =
            |(origin, iterations, ii, limit): (Origin, f64, f64, Option<Limit>)| LoopTiming {
                position: self.text.position(origin),
                iterations: iterations.round() as u64,
                ii: ii as u64,
                limit: limit.map(|limit| self.limit(limit)),
            };
        Timing {
            cycles: model.calibration.figure(Figure::Cycles, &analysis.terms).unwrap_or(0.0).round()
                as u64,
            assumed: analysis.assumed,
            loops: pipelined.chain(sequential).map(timing).collect(),
            task_regions: (analysis.regions.iter())
                .map(|region| TaskRegion::of(region, &function.values, self.text))
                .collect(),
        }
    }

    fn limit(&self, limit: Limit) -> String {
        match limit {
            Limit::Ports(origin) => format!(
                "the two ports of {}, as at {}",
                self.wording.array(origin),
                self.text.position(origin)
            ),
            Limit::Stream(origin) => format!(
                "one beat a cycle of {}, as at {}",
                self.wording.array(origin),
                self.text.position(origin)
            ),
            Limit::Bus(origin) => format!(
                "the bus of {}, as at {}",
                self.wording.array(origin),
                self.text.position(origin)
            ),
            Limit::Recurrence(origin) => {
                format!("a recurrence through {}", self.text.position(origin))
            }
            Limit::Unit(origin) => {
                format!("the one unit for operations like that at {}", self.text.position(origin))
            }
            Limit::Latency(origin) => {
                format!("the chain of operations that ends at {}", self.text.position(origin))
            }
        }
    }

    fn dependence(&self, conflict: &Conflict) -> Dependence {
        Dependence {
            kind: conflict.kind(),
            array: self.wording.array(conflict.accesses[0]),
            accesses: conflict.accesses.map(|origin| self.text.place(origin)),
            distance: conflict.distance.clone(),
            text: self.wording.conflict(conflict),
        }
    }

    fn region(&self, region: &RegionAccount) -> Region {
        let number = |at: usize| region.nests[at].number.0;
        let nest = |(named, carried): (&account::Named, &Vec<Conflict>)| Nest {
            number: named.number.0,
            place: self.text.place(named.origin),
            carries: carried.iter().map(|conflict| self.dependence(conflict)).collect(),
        };
        Region {
            nests: region.nests.iter().zip(&region.carried).map(nest).collect(),
            edges: region
                .edges
                .iter()
                .map(|&(from, to, prevents_fusion)| Edge {
                    from: number(from),
                    to: number(to),
                    prevents_fusion,
                })
                .collect(),
            order: region.order.iter().copied().map(number).collect(),
            fusions: region.fusions.iter().map(|fusion| self.fusion(fusion)).collect(),
        }
    }

    fn fusion(&self, FusionAccount { fusion, statements }: &FusionAccount) -> Fusion {
        let placed = statements.iter().zip(fusion.statements.iter().flatten());
        Fusion {
            nests: fusion.nests.iter().map(|nest| nest.0).collect(),
            statements: placed
                .map(|(statement, moves)| Statement {
                    place: self.text.place(statement.origin),
                    loops: moves.loops.clone(),
                    shift: moves.shift.clone(),
                })
                .collect(),
            spaces: drawing::spaces(statements),
        }
    }

    fn apart(&self, Pair { nests, reason }: &Pair) -> Apart {
        Apart {
            nests: nests.map(|nest| nest.number.0),
            places: nests.map(|nest| self.text.place(nest.origin)),
            cause: reason.code(),
            place: reason.origin().map(|origin| self.text.place(origin)),
            reason: self.wording.reason(reason),
            dependence: reason.conflict().map(|conflict| self.dependence(conflict)),
            advice: self.wording.advice(reason),
        }
    }
}
