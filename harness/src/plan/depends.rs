//! `#[depends_on]`: paths become edges between instances.

use std::collections::{BTreeMap, HashMap};

use super::{Error, Instance};
use crate::text::suggestion;

/// For each instance that depends on others, their positions.
#[derive(Default)]
pub(super) struct Edges(BTreeMap<usize, Vec<usize>>);

impl Edges {
    pub(super) fn resolve(all: &[Instance]) -> Result<Self, Error> {
        let mut edges = Self::default();
        if all.iter().all(|instance| instance.spec.depends_on.is_empty()) {
            return Ok(edges);
        }
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, instance) in all.iter().enumerate() {
            by_name.entry(instance.base_name()).or_default().push(position);
        }
        for (position, instance) in all.iter().enumerate() {
            for &(module, path) in &instance.spec.depends_on {
                let wanted = absolute(module, path.text);
                let Some(targets) = by_name.get(wanted.as_str()) else {
                    return Err(Error::UnknownDependency {
                        place: path.place,
                        test: instance.base_name().to_owned(),
                        nearest: suggestion(&wanted, by_name.keys().copied()),
                        wanted,
                    });
                };
                // A module's default does not make the test that it names wait for itself.
                let own = crate::registry::TESTS[instance.test].path.rsplit_once("::");
                if wanted == instance.base_name() && own.is_some_and(|(own, _)| own != module) {
                    continue;
                }
                edges.0.entry(position).or_default().extend(same_variant(instance, targets, all));
            }
        }
        match edges.cycle() {
            Some(cycle) => {
                Err(Error::Cycle(cycle.iter().map(|&i| all[i].name.to_string()).collect()))
            }
            None => Ok(edges),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(&self, instance: usize) -> &[usize] {
        self.0.get(&instance).map_or(&[], Vec::as_slice)
    }

    /// A path that ends where it began. The walk keeps its own stack, as chains can be long.
    fn cycle(&self) -> Option<Vec<usize>> {
        let mut finished: HashMap<usize, bool> = HashMap::new();
        for &start in self.0.keys() {
            let mut path = vec![(start, self.of(start).iter())];
            finished.entry(start).or_insert(false);
            while let Some((node, onward)) = path.last_mut() {
                match onward.next().map(|&next| (next, finished.get(&next).copied())) {
                    None => {
                        finished.insert(*node, true);
                        path.pop();
                    }
                    Some((_, Some(true))) => {}
                    Some((next, Some(false))) => {
                        let nodes = path.iter().map(|&(node, _)| node);
                        return Some(
                            nodes.skip_while(|&node| node != next).chain([next]).collect(),
                        );
                    }
                    Some((next, None)) => {
                        finished.insert(next, false);
                        path.push((next, self.of(next).iter()));
                    }
                }
            }
        }
        None
    }

    /// For each instance, the one with the first name among those that it is tied to.
    pub(super) fn leaders(&self, all: &[Instance]) -> Vec<usize> {
        fn find(leaders: &mut [usize], mut node: usize) -> usize {
            while leaders[node] != node {
                leaders[node] = leaders[leaders[node]];
                node = leaders[node];
            }
            node
        }
        let mut leaders: Vec<usize> = (0..all.len()).collect();
        for (&from, targets) in &self.0 {
            for &to in targets {
                let (a, b) = (find(&mut leaders, from), find(&mut leaders, to));
                let (first, second) = if all[a].name <= all[b].name { (a, b) } else { (b, a) };
                leaders[second] = first;
            }
        }
        (0..all.len()).map(|node| find(&mut leaders, node)).collect()
    }
}

fn same_variant(instance: &Instance, targets: &[usize], all: &[Instance]) -> Vec<usize> {
    let is_same = |&target: &usize| {
        instance.variant.is_some() && all[target].variant_name() == instance.variant_name()
    };
    let same: Vec<usize> = targets.iter().copied().filter(is_same).collect();
    if same.is_empty() { targets.to_vec() } else { same }
}

/// The test's name that `path` means in `module`, whose first segment is the crate.
fn absolute(module: &str, path: &str) -> String {
    let mut segments: Vec<&str> = module.split("::").skip(1).collect();
    for segment in path.split("::") {
        match segment {
            "crate" => segments.clear(),
            "self" => {}
            "super" if !segments.is_empty() => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    segments.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_in_rust() {
        let paths = ["t", "self::m::t", "super::t", "super::super::m::t", "crate::t"];
        let expected = ["a::b::t", "a::b::m::t", "a::t", "m::t", "t"];
        assert_eq!(paths.map(|path| absolute("krate::a::b", path)), expected);
    }

    #[test]
    fn a_cycle_is_found_and_a_diamond_is_none() {
        let mut edges = Edges(BTreeMap::from([(0, vec![1, 2]), (1, vec![3]), (2, vec![3])]));
        assert_eq!(edges.cycle(), None);
        edges.0.insert(3, vec![2]);
        assert_eq!(edges.cycle(), Some(vec![3, 2, 3]));
    }
}
