//! Builds the dependency graph for `#[depends_on]` and `#[agree]`.
//!
//! Each dependency path resolves to a set of instances, and an instance waits for sets. So N
//! instances that depend on N others cost 2N edges, not N². An agreement waits for the other
//! instances of its case.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::Error;
use crate::model::{ById, Dependency, Instance, SetId, Spec};
use crate::text::{suggestion, without_raw};

/// The dependencies among one binary's instances. An instance is identified by its index in the
/// list of all instances.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) sets: ById<SetId, Vec<usize>>,
    /// For each instance that has dependencies, the sets that it waits for.
    awaited: BTreeMap<usize, Vec<SetId>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum GraphNode {
    Instance(usize),
    Set(SetId),
}

impl Graph {
    /// Builds the graph. Fails if a dependency names no test, or if there is a cycle.
    pub(super) fn resolve(all: &[Instance]) -> Result<Self, Error> {
        let mut graph = Self::default();
        if all.iter().all(|Instance { spec, .. }| spec.depends_on.is_empty() && !spec.agrees) {
            return Ok(graph);
        }
        let mut by_name: HashMap<Cow<str>, Vec<usize>> = HashMap::new();
        let mut by_case: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, instance) in all.iter().enumerate().filter(|(_, it)| !it.is_agreement()) {
            by_name.entry(without_raw(instance.base_name())).or_default().push(position);
            if instance.spec.agrees {
                by_case.entry((instance.test, instance.case_name())).or_default().push(position);
            }
        }
        let mut known = HashMap::new();
        for (position, instance) in all.iter().enumerate() {
            if instance.is_agreement() {
                let mut siblings = by_case[&(instance.test, instance.case_name())].clone();
                siblings.sort_unstable_by_key(|&sibling| reference_order(&all[sibling]));
                graph.awaited.insert(position, vec![graph.sets.push(siblings)]);
            }
            for dependency @ Dependency { module, path } in &instance.spec.depends_on {
                let wanted = dependency.name();
                let Some(targets) = by_name.get(&*without_raw(&wanted)) else {
                    return Err(Error::UnknownDependency {
                        place: path.place.clone(),
                        test: instance.base_name().to_owned(),
                        nearest: suggestion(&wanted, by_name.keys().map(|name| &**name)),
                        wanted,
                    });
                };
                // A dependency from a module's attribute or a configuration entry may also apply to
                // the test that it names. That test must not wait for itself.
                if wanted == instance.base_name() && module.as_deref() != Some(instance.module()) {
                    continue;
                }
                let variant = instance.variant.as_ref().map(|variant| &*variant.name);
                let make = || graph.sets.push(most_like(instance, targets, all));
                let set = *known
                    .entry((wanted, variant, &instance.placement, instance.spec.gpu.is_some()))
                    .or_insert_with(make);
                graph.awaited.entry(position).or_default().push(set);
            }
        }
        match graph.cycle() {
            Some(cycle) => Err(Error::Cycle(cycle.iter().map(|&i| all[i].name().into()).collect())),
            None => Ok(graph),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.awaited.is_empty()
    }

    /// Returns the sets that the instance waits for.
    pub(super) fn awaited_by(&self, instance: usize) -> &[SetId] {
        self.awaited.get(&instance).map_or(&[], Vec::as_slice)
    }

    fn successor(&self, node: GraphNode, number: usize) -> Option<GraphNode> {
        match node {
            GraphNode::Instance(instance) => {
                self.awaited_by(instance).get(number).copied().map(GraphNode::Set)
            }
            GraphNode::Set(set) => self.sets[set].get(number).copied().map(GraphNode::Instance),
        }
    }

    /// Finds a dependency cycle, and returns its instances with the first repeated at the end. The
    /// depth-first search uses an explicit stack, since a long chain could overflow the call stack.
    fn cycle(&self) -> Option<Vec<usize>> {
        let mut finished: HashMap<GraphNode, bool> = HashMap::new();
        for start in self.awaited.keys().copied().map(GraphNode::Instance) {
            let mut path = vec![(start, 0)];
            finished.entry(start).or_insert(false);
            while let Some((node, followed)) = path.last_mut() {
                let next = self.successor(*node, *followed);
                *followed += 1;
                match next.map(|next| (next, finished.get(&next).copied())) {
                    None => {
                        finished.insert(*node, true);
                        path.pop();
                    }
                    Some((_, Some(true))) => {}
                    Some((next, Some(false))) => {
                        let ring = path.iter().skip_while(|&&(node, _)| node != next);
                        let mut cycle: Vec<usize> =
                            ring.filter_map(|(node, _)| node.instance()).collect();
                        cycle.push(cycle[0]);
                        return Some(cycle);
                    }
                    Some((next, None)) => {
                        finished.insert(next, false);
                        path.push((next, 0));
                    }
                }
            }
        }
        None
    }

    /// Returns each instance's leader: the instance whose name sorts first in its connected
    /// component of the graph. Computed by union-find.
    pub(super) fn leaders(&self, all: &[Instance]) -> Vec<usize> {
        fn find(leaders: &mut [usize], mut node: usize) -> usize {
            while leaders[node] != node {
                leaders[node] = leaders[leaders[node]];
                node = leaders[node];
            }
            node
        }
        // Also connect the instances that differ only in their kind of device, so that they always
        // share a shard.
        let mut firsts = HashMap::new();
        let placed = all.iter().enumerate().filter(|(_, instance)| instance.placement.is_some());
        let siblings =
            placed.map(|(at, instance)| (*firsts.entry(instance.stem()).or_insert(at), at));
        let within = self.sets.iter().flat_map(|set| set.iter().map(|&member| (set[0], member)));
        let between = (self.awaited.iter())
            .flat_map(|(&from, sets)| sets.iter().map(move |&set| (from, self.sets[set][0])));
        let mut leaders: Vec<usize> = (0..all.len()).collect();
        for (from, to) in within.chain(between).chain(siblings) {
            let (a, b) = (find(&mut leaders, from), find(&mut leaders, to));
            let (first, second) = if all[a].stem() <= all[b].stem() { (a, b) } else { (b, a) };
            leaders[second] = first;
        }
        (0..all.len()).map(|node| find(&mut leaders, node)).collect()
    }
}

impl GraphNode {
    fn instance(self) -> Option<usize> {
        match self {
            Self::Instance(instance) => Some(instance),
            Self::Set(_) => None,
        }
    }
}

/// Returns a sort key that puts first the instance which an agreement takes as the reference in a
/// tie: on the CPU, in the default variant, and with the fewest ranks.
fn reference_order(instance: &Instance) -> (bool, bool, Option<u32>, &str) {
    let Spec { gpu, mpi, .. } = &*instance.spec;
    (
        gpu.is_some(),
        instance.variant_name() != "default",
        mpi.as_ref().map(|mpi| mpi.ranks[0]),
        instance.name(),
    )
}

/// Narrows a dependency's instances to those most like the dependent: the same variant, then the
/// same use of a GPU, then the same placement. A step that would leave none is skipped.
fn most_like(dependent: &Instance, targets: &[usize], all: &[Instance]) -> Vec<usize> {
    let narrow = |targets: Vec<usize>, is_like: &dyn Fn(&Instance) -> bool| {
        let like = Vec::from_iter(targets.iter().copied().filter(|&target| is_like(&all[target])));
        if like.is_empty() { targets } else { like }
    };
    let Instance { variant, placement, spec, .. } = dependent;
    let targets = narrow(targets.to_vec(), &|it| {
        variant.as_ref().is_some_and(|own| own.name == it.variant_name())
    });
    let targets = narrow(targets, &|it| it.spec.gpu.is_some() == spec.gpu.is_some());
    narrow(targets, &|it| placement.is_some() && it.placement == *placement)
}
