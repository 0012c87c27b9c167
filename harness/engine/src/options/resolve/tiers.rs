//! Applies the settings of the selected tiers to the whole run.

use std::collections::BTreeSet;

use super::OptionSources;
use crate::model::Quoted;
use crate::options::{Config, Denied, Error, Options, Requirement};
use crate::text;

impl OptionSources {
    /// Adds the `deny` and `require` settings of the selected tiers to `options`. `--deny` and
    /// `--require` each replace the tiers' setting of the same name.
    pub fn apply_tiers(&self, configs: &[&Config], options: &mut Options) -> Result<(), Error> {
        self.check_tiers(configs)?;
        if self.flags.deny.is_empty() {
            let tiers = configs.iter().flat_map(|config| {
                self.flags.tier.iter().filter_map(|name| config.tiers.get(name))
            });
            for denied in tiers.flat_map(|tier| &tier.deny) {
                options
                    .report
                    .deny
                    .extend(Some(denied).filter(|it| !options.report.deny.contains(it)));
            }
        }
        if self.flags.require.is_empty() {
            for Quoted { text, place } in configs.iter().flat_map(|config| &config.require) {
                let requirement =
                    Requirement { text: text.to_string(), origin: format!("`require` at {place}") };
                if !options.machine.require.contains(&requirement) {
                    options.machine.require.push(requirement);
                }
            }
        }
        if options.machine.name.is_none() {
            options.report.identity.require =
                options.machine.require.iter().map(|it| it.text.clone()).collect();
        }
        options.select.denies_stale = options.report.deny.contains(&Denied::Stale);
        Ok(())
    }

    /// Checks that each `--tier` is defined in at least one configuration. It need not be defined
    /// for every binary.
    fn check_tiers(&self, configs: &[&Config]) -> Result<(), Error> {
        let known = || configs.iter().flat_map(|config| config.tiers.keys()).map(String::as_str);
        let Some(name) = self.flags.tier.iter().find(|name| known().all(|tier| tier != *name))
        else {
            return Ok(());
        };
        let files = BTreeSet::from_iter(
            configs.iter().filter_map(|config| Some(config.path()?.display().to_string())),
        );
        Err(Error::Tier {
            name: name.clone(),
            place: match Vec::from_iter(files).as_slice() {
                [] => "this run, which found no hwtest.toml; name one with --config".to_owned(),
                files => text::some_of(files),
            },
            nearest: text::suggestion(name, known()),
        })
    }
}
