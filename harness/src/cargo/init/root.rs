//! What a crate's root file has that bears on its move. Comments and strings do not count.

use crate::lost::Tokens;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Root {
    pub(super) has_our_main: bool,
    /// Not counting one under `#[cfg(not(test))]`.
    pub(super) has_own_main: bool,
    /// The predicates of its `#![cfg]`s, without spaces.
    gates: Vec<String>,
}

impl Root {
    pub(super) fn of(source: &str) -> Self {
        let (mut root, mut tokens) = (Self::default(), Tokens::new(source));
        let (mut depth, mut last, mut is_tested) = (0, "", true);
        while let Some(token) = tokens.next() {
            match (last, token) {
                (_, "{") => depth += 1,
                (_, "}") => depth -= 1,
                (_, "#") if depth == 0 => {
                    let attribute = tokens.attribute();
                    is_tested &= attribute != "cfg(not(test))";
                    let gate = attribute.strip_prefix("!cfg(").and_then(|g| g.strip_suffix(')'));
                    root.gates.extend(gate.filter(|&gate| gate != "test").map(str::to_owned));
                }
                ("fn", "main") if depth == 0 => root.has_own_main |= is_tested,
                (":", "main") => root.has_our_main |= source[..tokens.at].ends_with("hwtest::main"),
                _ => {}
            }
            is_tested |= matches!(token, "}" | ";");
            last = token;
        }
        root
    }

    /// The features without which the crate is empty, or `None` if it has any other condition.
    pub(super) fn required_features(&self) -> Option<Vec<&str>> {
        let lists = self
            .gates
            .iter()
            .map(|gate| gate.trim_start_matches("all(").trim_end_matches([',', ')']));
        let parts = lists.flat_map(|list| list.split(','));
        parts.map(|part| part.strip_prefix("feature=\"")?.strip_suffix('"')).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_main_that_a_test_build_would_have_counts() {
        let others = "//! fn main() { hwtest::main!(); }\nmod m { fn main() {} }\n#[cfg(not(test))] fn main() {}";
        assert_eq!(Root::of(others), Root::default());
        assert!(Root::of("#[cfg(not(test))] use a; pub fn main() {}").has_own_main);
        assert!(Root::of("#[cfg(test)] hwtest::main!();").has_our_main);
    }

    #[test]
    fn a_gate_of_features_alone_can_be_given_to_cargo() {
        let gated =
            Root::of("#![cfg(test)] #![cfg(all(\n feature = \"a\",\n feature = \"b\",\n))]");
        assert_eq!(gated.required_features(), Some(vec!["a", "b"]));
        assert_eq!(Root::of("#![cfg(any(feature = \"a\"))]").required_features(), None);
    }
}
