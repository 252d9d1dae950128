//! Chooses each nest's steps: where its values are kept, and how its borders are written.

use std::slice::from_ref;

use nestfuse_program::count;
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_target::Traits;
use nestfuse_transform::{
    Draft, Effect, Folding, Peeling, Reach, Refusal, Rewriter, Site, SiteKind, Stage, Step,
};

use crate::{
    Rewrites,
    appraisal::{Appraisal, accessed, bytes},
    budget::{Menu, Spending, Variant},
    exploration::{Candidate, Exploration},
    finish::remark_on_removed,
    pins::demands,
};

/// Where windows and peeling spend area that is then not there for unrolling, which buys more cycles shows
/// only at the end. So each of these returns on area is asked for; in a larger function, the first alone.
const LEAST_RETURNS: [f64; 3] = [0.45, 0.0, 1.2];

/// Lists the sequences of steps that are worth an estimate at one site.
struct Drafter<'r, 'a> {
    rewriter: &'r mut Rewriter<'a>,
    site: &'r Site,
    allowed: Rewrites,
    traits: Traits,
}

impl Exploration<'_, '_> {
    /// `scheduled` with its storage chosen, once for each distinct answer.
    pub fn choose_storage(&self, scheduled: &Candidate) -> Result<Vec<Candidate>, Refusal> {
        let Rewrites { forward, shrink, unroll, jam, .. } = self.explorer.rewrites;
        let mut base = scheduled.clone();
        base.design.forward = self.pins.forward.unwrap_or(forward);
        base.design.prune = self.pins.prune.unwrap_or(forward || shrink);
        base.design.storage = demands(&self.pins.storage, |_, steps| !steps.is_empty());
        let mut rewriter = Rewriter::new(&base.function, self.subject, &base.design);
        let sites = rewriter.sites(&base.function, SiteKind::Storage);
        let menus = sites
            .iter()
            .map(|site| self.storage_menu(&mut rewriter, site, &mut base.account.remarks));
        let menus = menus.collect::<Result<Vec<_>, _>>()?;

        let within_area = self.traits.area_margin.is_some();
        let least_returns = match within_area && (unroll || jam) {
            true if self.is_thorough => &LEAST_RETURNS[..],
            true => &LEAST_RETURNS[..1],
            false => &[0.0],
        };
        let budget = self.budget.at(&self.appraise(&base.function));
        let mut answers: Vec<Vec<usize>> = Vec::new();
        for &least_return in least_returns {
            let chosen = budget.clone().choose(&menus, Spending { least_return, within_area });
            answers.extend((!answers.contains(&chosen)).then_some(chosen));
        }
        let candidate = |chosen: Vec<usize>| {
            let mut candidate = base.clone();
            for ((site, menu), variant) in sites.iter().zip(&menus).zip(chosen) {
                let [before, after] = [0, variant].map(|position| &menu.variants[position]);
                let steps = after.choice.effects.iter().map(|effect| effect.step);
                candidate.design.storage.insert(site.id, steps.collect());
                let remark = || {
                    RemarkKind::Rewritten.at(site.node.origin, describe(before, after, &rewriter))
                };
                candidate.account.remarks.extend((variant > 0).then(remark));
            }
            candidate.apply(Stage::Storage, self.subject)?;
            remark_on_removed(
                self.subject.function(),
                &mut candidate,
                "the temporary is no longer needed",
            );
            Ok(candidate)
        };
        answers.into_iter().map(candidate).collect()
    }

    fn storage_menu(
        &self,
        rewriter: &mut Rewriter,
        site: &Site,
        remarks: &mut Vec<Remark>,
    ) -> Result<Menu<Draft>, Refusal> {
        let allowed = self.explorer.rewrites;
        let pin = self.pins.storage.get(&site.id);
        let mut drafts = vec![Draft::of(site)];
        match pin {
            Some(steps) if steps.is_empty() => {}
            Some(steps) => drafts.push(rewriter.steps(site, steps)?),
            None => {
                drafts.extend(Drafter { rewriter, site, allowed, traits: self.traits }.drafts());
                // Copies may take only the room that contraction has freed.
                let bytes = held_bytes(&drafts[0], rewriter);
                drafts.retain(|draft| {
                    draft.effects.iter().all(|effect| effect.step != Step::Replicate)
                        || held_bytes(draft, rewriter) <= bytes
                });
                let longest = allowed.max_growth.saturating_mul(count(from_ref(&site.node)));
                if drafts.extract_if(.., |draft| count(&draft.nodes) > longest).count() > 0 {
                    let message = format!(
                        "some rewrites were not tried, since the nest would grow past `max-growth={}`",
                        allowed.max_growth
                    );
                    remarks.push(RemarkKind::Limit.at(site.node.origin, message));
                }
            }
        }
        let variant = |draft: Draft| Variant {
            appraisal: Appraisal::of_site(
                self.explorer.target,
                rewriter,
                site,
                &draft.nodes,
                &draft.arrays,
            ),
            choice: draft,
        };
        Ok(Menu { variants: drafts.into_iter().map(variant).collect(), is_pinned: pin.is_some() })
    }
}

impl Drafter<'_, '_> {
    /// `None` if the step is not wanted, or would change nothing.
    fn step(&mut self, draft: &Draft, step: Step, is_wanted: bool) -> Option<Draft> {
        is_wanted.then(|| self.rewriter.step(self.site, draft, step).ok())?
    }

    fn drafts(&mut self) -> Vec<Draft> {
        let Self { allowed, traits, site, .. } = *self;
        let Some(simplified) = self.step(&Draft::of(site), Step::Simplify, allowed.simplify) else {
            return Vec::new();
        };
        let unrolled =
            self.step(&simplified, Step::UnrollTaps, allowed.unroll && traits.is_hardware);
        let mut drafts = Vec::new();
        for base in [Some(simplified), unrolled].into_iter().flatten() {
            for windowed in self.windowed(base) {
                let replicated =
                    self.step(&windowed, Step::Replicate, allowed.partition && traits.has_banks);
                for draft in [Some(windowed), replicated].into_iter().flatten() {
                    drafts.extend(if traits.counts_states {
                        self.peeled(draft)
                    } else {
                        self.contracted(draft)
                    });
                }
            }
        }
        drafts
    }

    /// `base`, and what each reach of windows makes of it.
    fn windowed(&mut self, base: Draft) -> Vec<Draft> {
        let mut windowed = Vec::new();
        for reach in [Reach::Cell, Reach::Row, Reach::Rows] {
            let is_allowed =
                if reach == Reach::Cell { self.allowed.forward } else { self.allowed.windows };
            windowed.extend(self.step(
                &base,
                Step::Windows(reach),
                is_allowed && self.traits.is_hardware,
            ));
        }
        windowed.dedup_by_key(last_effect);
        windowed.insert(0, base);
        windowed
    }

    /// `draft` with its temporaries whole and contracted, each with and without hoisting.
    fn contracted(&mut self, draft: Draft) -> Vec<Draft> {
        let Rewrites { shrink, forward, .. } = self.allowed;
        let exact = self.step(&draft, Step::Contract(Folding::Exact), shrink);
        let modulo =
            self.step(&draft, Step::Contract(Folding::Modulo), shrink && self.traits.is_hardware);
        let size = |draft: &Draft| held_bytes(draft, self.rewriter);
        let modulo =
            modulo.filter(|modulo| exact.as_ref().is_none_or(|exact| size(modulo) < size(exact)));
        let drafts = [Some(draft), exact, modulo].into_iter().flatten();
        drafts
            .flat_map(|draft| [self.step(&draft, Step::Hoist, forward), Some(draft)])
            .flatten()
            .collect()
    }

    /// `draft` with each way to peel its borders, and with none. The other steps never cost states.
    fn peeled(&mut self, draft: Draft) -> Vec<Draft> {
        let Rewrites { shrink, peel, unroll, forward, .. } = self.allowed;
        let draft = self.step(&draft, Step::Contract(Folding::Exact), shrink).unwrap_or(draft);
        let mut drafts: Vec<Draft> =
            [Peeling::Whole, Peeling::GuardedOuterBorders, Peeling::GuardedBorders]
                .into_iter()
                .map_while(|peeling| self.step(&draft, Step::Peel(peeling), peel))
                .collect();
        drafts.dedup_by_key(last_effect);
        let peeled = drafts.len();
        drafts.push(draft);
        let finish = |(position, draft): (usize, Draft)| {
            let steps = [
                (Step::UnrollBorders, unroll && position < peeled),
                (Step::Hoist, forward),
                (Step::LoadsFirst, forward),
            ];
            steps.into_iter().fold(draft, |draft, (step, is_wanted)| {
                self.step(&draft, step, is_wanted).unwrap_or(draft)
            })
        };
        drafts.into_iter().enumerate().map(finish).collect()
    }
}

/// Drafts that agree in this, and in their earlier steps, are alike.
fn last_effect(draft: &mut Draft) -> Option<(usize, usize)> {
    draft.effects.last().map(|effect| (effect.count, effect.new_arrays))
}

fn held_bytes(draft: &Draft, rewriter: &Rewriter) -> f64 {
    bytes(&accessed(&draft.nodes, &draft.arrays), &rewriter.values)
}

fn describe(before: &Variant<Draft>, after: &Variant<Draft>, rewriter: &Rewriter) -> String {
    let note = |&Effect { step, count, new_arrays }: &Effect| match step {
        Step::UnrollTaps => Some(format!("{} unrolled", counted(count, "short loop"))),
        Step::Windows(Reach::Row | Reach::Rows) => Some(format!(
            "{count} accesses served by windows with {}",
            counted(new_arrays, "line buffer")
        )),
        Step::Replicate => Some(format!("{} for more ports", counted(count, "copied array"))),
        Step::Peel(_) => Some(format!("{} peeled", counted(count, "border"))),
        _ => None,
    };
    let mut notes: Vec<String> = after.choice.effects.iter().filter_map(note).collect();
    let [old, new] = [before, after].map(|variant| held_bytes(&variant.choice, rewriter));
    notes.extend((old != new).then(|| format!("temporaries {old} -> {new} bytes")));
    notes.extend(notes.is_empty().then(|| "values kept in registers".to_owned()));
    format!("{}: {}", notes.join(", "), after.appraisal.change_from(&before.appraisal))
}
