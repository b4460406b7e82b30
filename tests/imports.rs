//! The shape of `src/`: imports point down the floors, no file imports itself through others, and the pure floors are
//! pure. A `mod` declaration is no import, and tests are exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree};

type Module = Vec<String>;

/// From the top. ARCHITECTURE.md has the same list.
const FLOORS: &[&str] = &[
    "fuzzing", "cli", "app", "config", "admin", "load", "report", "proxy", "wire", "sys", "formats",
    "diagnose", "measure", "base",
];
const PURE_FLOORS: &[&str] = &["diagnose", "measure"];
/// The ways to I/O, a clock or a lock. Those on higher floors are out of reach already.
const IMPURE: &[&str] = &[
    "crate::base::files",
    "crate::base::spool",
    "parking_lot",
    "procfs",
    "rustix",
    "std::env",
    "std::fs",
    "std::io",
    "std::net",
    "std::process",
    "std::sync::Condvar",
    "std::sync::Mutex",
    "std::sync::RwLock",
    "std::sync::atomic",
    "std::sync::mpsc",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "tokio",
    "tracing",
];

/// The paths that one file names, and the modules that it declares.
#[derive(Default)]
struct Names {
    paths: Vec<Vec<String>>,
    children: Vec<String>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .any(|attribute| attribute.meta.require_list().is_ok_and(|list| list.tokens.to_string() == "test"))
}

impl Names {
    fn add_tree(&mut self, mut prefix: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                self.add_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(prefix.clone(), tree)),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                prefix.push(ident.to_string());
                self.paths.push(prefix);
            }
            UseTree::Glob(_) => self.paths.push(prefix),
        }
    }
}

impl Visit<'_> for Names {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if !is_for_tests(&item.attrs) && item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

fn read_modules(module: Module, modules: &mut BTreeMap<Module, Names>) {
    let base = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.iter().collect::<PathBuf>());
    let places = [base.join("lib.rs"), base.join("mod.rs"), base.with_extension("rs")];
    let text = places.iter().find_map(|place| std::fs::read_to_string(place).ok()).unwrap();
    let mut names = Names::default();
    names.visit_file(&syn::parse_file(&text).unwrap());
    for child in &names.children {
        read_modules([module.clone(), vec![child.clone()]].concat(), modules);
    }
    modules.insert(module, names);
}

/// The file that a path leads to, unless it leaves the crate.
fn target(from: &Module, path: &[String], modules: &BTreeMap<Module, Names>) -> Option<Module> {
    let is_ours =
        ["crate", "super", "self"].contains(&path[0].as_str()) || modules[from].children.contains(&path[0]);
    let mut module = is_ours.then(|| from.clone())?;
    for segment in path {
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if modules[&module].children.contains(segment) => module.push(segment.clone()),
            _ => break,
        }
    }
    Some(module).filter(|module| module != from)
}

fn all_modules() -> BTreeMap<Module, Names> {
    let mut modules = BTreeMap::new();
    read_modules(Vec::new(), &mut modules);
    modules
}

fn floor(module: &Module) -> usize {
    FLOORS
        .iter()
        .position(|name| *name == module[0])
        .unwrap_or_else(|| panic!("{} is on no floor", module[0]))
}

#[test]
fn imports_point_down_the_floors() {
    let modules = all_modules();
    let mut upward = BTreeSet::new();
    for (module, names) in modules.iter().filter(|(module, _)| !module.is_empty()) {
        let others = names.paths.iter().filter_map(|path| target(module, path, &modules));
        for other in others.filter(|other| !other.is_empty() && floor(other) < floor(module)) {
            upward.insert(format!("{} -> {}", module.join("::"), other.join("::")));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_pure_floors_have_no_io_clock_or_lock() {
    let mut found = BTreeSet::new();
    for (module, names) in all_modules() {
        if module.first().is_some_and(|name| PURE_FLOORS.contains(&name.as_str())) {
            let paths = names.paths.iter().map(|path| path.join("::"));
            for path in paths.filter(|path| IMPURE.iter().any(|impure| path.starts_with(impure))) {
                found.insert(format!("{} uses {path}", module.join("::")));
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn no_files_import_each_other() {
    let modules = all_modules();
    let mut imports: BTreeMap<&Module, BTreeSet<Module>> = modules
        .iter()
        .map(|(module, names)| {
            (module, names.paths.iter().filter_map(|path| target(module, path, &modules)).collect())
        })
        .collect();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > modules.len());

    // A file that imports nothing, or that nothing imports, is in no circle. What cannot be peeled off so is.
    while let Some(outer) = imports.keys().copied().find(|module| {
        !imports[module].iter().any(|other| imports.contains_key(other))
            || !imports.values().any(|others| others.contains(*module))
    }) {
        imports.remove(outer);
    }
    let describe = |(module, others): (&&Module, &BTreeSet<Module>)| {
        let others: Vec<String> =
            others.iter().filter(|other| imports.contains_key(other)).map(|other| other.join("::")).collect();
        format!("{} -> {}", module.join("::"), others.join(", "))
    };
    assert!(imports.is_empty(), "{:#?}", imports.iter().map(describe).collect::<Vec<String>>());
}
