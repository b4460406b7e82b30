use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::base::time::MILLISECOND;

fn load(text: &str, sources: &Sources) -> Result<Config> {
    Config::merge(file::parse(Path::new("t.toml"), &format!("upstream = \"app:80\"\n{text}"))?, sources)
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let given =
        |keys: &[&'static str], value: &str| keys.iter().map(|key| (*key, value.to_owned())).collect();
    let sources = Sources {
        file: None,
        flags: given(&["timeout"], "3s"),
        variables: given(&["timeout", "objective"], "2s"),
        ..Sources::default()
    };
    let config = load("timeout = '1s'\nobjective = '1s'\nabandon_grace = '1s'", &sources).unwrap();
    let rules = &config.routes[0].settings.rules;
    assert_eq!(
        [rules.timeout, rules.objective, rules.abandon_grace.unwrap()],
        [3, 2, 1].map(|seconds| seconds * SECOND)
    );
}

#[test]
fn a_route_inherits_and_its_times_become_bounds() {
    let config =
        load("timeout = '7s'\n[[route]]\nname = 'a'\npath = '/a'\nobjective = '137ms'", &Sources::default())
            .unwrap();
    let rules = &config.routes[0].settings.rules;
    assert_eq!((rules.timeout, rules.objective, rules.abandon_grace), (7 * SECOND, 137 * MILLISECOND, None));
    assert!(config.layout.buckets.bounds.contains(&rules.objective));
    assert!(config.layout.buckets.bounds.contains(&rules.timeout));
    assert_eq!(config.layout.buckets.bounds.last(), Some(&(100 * SECOND)));
}

#[test]
fn each_mistake_gets_its_line_and_its_fix() {
    let route = "[[route]]\nname = 'a'\npath = '/a/{id}'\n";
    for (text, line, fix) in [
        ("\nmax_concurency = 4", 3, "did you mean `max_concurrency`"),
        ("timeout = 60", 2, "\"60s\""),
        ("timeout = 60s", 2, "need quotes"),
        ("timeout = “60s”", 2, "straight quotes"),
        ("timeout = ['1s']", 2, "one value"),
        ("timeout = '1M'", 2, "longest time"),
        ("max_head_size = 65536", 2, "64KiB"),
        ("objective_ratio = 99.9", 2, "0.99"),
        ("max_concurrency = 0", 2, "from 1"),
        ("unserved = ['ok']", 2, "shed"),
        ("buckets = ['2s', '1s']", 2, "rising"),
        ("admin = ':8080'", 2, "same port"),
        ("tls_cert = 'a.pem'", 2, "tls_key"),
        ("version = 2", 2, "upgrade"),
        ("[route]\nname = 'a'", 2, "[[route]]"),
        ("[[routes]]\nname = 'a'", 2, "did you mean `route`"),
        ("[[route]]\nname = 'a'", 2, "no `path`"),
        ("[[route]]\nname = 'a'\npath = '/a/:id'", 4, "{id}"),
        (&format!("{route}pool = 'defualt'"), 5, "did you mean \"default\""),
        (&format!("{route}workers = 2"), 5, "move it above"),
        (&format!("{route}{route}"), 6, "has that name"),
        (&format!("{route}[[route]]\nname = 'b'\npath = '/a/{{x}}'"), 7, "overlaps"),
    ] {
        let message = load(text, &Sources::default()).err().unwrap().0;
        assert!(
            message.starts_with(&format!("t.toml:{line}: ")) && message.contains(fix),
            "{text}\n{message}"
        );
    }
}

#[test]
fn the_proxy_is_never_its_own_service() {
    for (upstream, key) in [("localhost:8080", "`listen`"), ("127.0.0.1:9925", "`admin`")] {
        let sources = Sources { flags: vec![("upstream", upstream.to_owned())], ..Sources::default() };
        assert!(Config::load(&sources).err().unwrap().0.contains(key));
    }
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    let manual = include_str!("../../docs/settings.md");
    for key in keys::all() {
        let row =
            manual.lines().find(|line| line.starts_with(&format!("| `{}` |", key.name))).expect(key.name);
        assert!(key.default.unwrap_or_default().split(',').all(|default| row.contains(default)), "{row}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(1500))]

    #[test]
    fn no_file_panics(
        lines in prop::collection::vec((
            prop::sample::select(keys::all().map(|key| key.name).filter(|key| !["listen", "admin"].contains(key)).chain(keys::ROUTE_KEYS).collect::<Vec<_>>()),
            "'-?[0-9]{0,22}(\\.[0-9]{0,22})?(ns|s|m|h|y|KiB|PB)?'|-?[0-9]{1,19}|\\[('1s',?){0,3}\\]|true|nan|\\{\\}|'[/{}*a]{0,6}'|.{0,6}",
            prop::sample::select(vec!["", "", "", "[[route]]\nname = 'a'\n", "[[pool]]\n"]),
        ), 0..4),
    ) {
        let text: String = lines.iter().map(|(key, value, section)| format!("{section}{key} = {value}\n")).collect();
        if let Err(error) = load(&text, &Sources::default()) {
            prop_assert!(error.0.starts_with("t.toml:"), "{}", error);
        }
    }
}
