//! Imports run one way: down the layers of `docs/architecture.md`, and in no circle among the modules of a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::app::in_project;

/// Each module's path below `src`, and its code without its tests.
fn modules(folder: &Path, parent: &[String], found: &mut BTreeMap<Vec<String>, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let file = entry.unwrap().path();
        let name = file.file_stem().unwrap().to_str().unwrap();
        let path = if name == "mod" {
            parent.to_vec()
        } else {
            [parent, &[name.to_owned()]].concat()
        };
        if file.is_dir() {
            modules(&file, &path, found);
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let code = std::fs::read_to_string(&file).unwrap();
            found.insert(path, code.split("#[cfg(test)]").next().unwrap().to_owned());
        }
    }
}

/// Each importing module, with the path of something that it names.
fn imports() -> Vec<(Vec<String>, Vec<String>)> {
    let mut all = BTreeMap::new();
    modules(&in_project("src"), &[], &mut all);
    let pattern = Regex::new(r"\b((?:crate|super)(?:::\w+)*)::(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut imports = Vec::new();
    for (module, code) in &all {
        for found in pattern.captures_iter(code) {
            for last in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
                let mut target = module.clone();
                for step in found[1].split("::").chain(last.split_whitespace().next()) {
                    match step {
                        "crate" => target.clear(),
                        "super" => drop(target.pop()),
                        name => target.push(name.into()),
                    }
                }
                // What is left is the module that the name is taken from.
                while !target.is_empty() && !all.contains_key(&target) {
                    target.pop();
                }
                imports.push((module.clone(), target));
            }
        }
    }
    assert!(imports.len() > 1000);
    imports
}

#[test]
fn imports_run_down_the_map() {
    let page = std::fs::read_to_string(in_project("docs/architecture.md")).unwrap();
    let map = page
        .split("\n## ")
        .find(|section| section.starts_with("The map"))
        .unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    let layers: Vec<_> = row.captures_iter(map).map(|found| found[1].to_owned()).collect();
    let depth = |name: &String| {
        layers
            .iter()
            .position(|layer| layer == name)
            .unwrap_or_else(|| panic!("{name} is not on the map"))
    };
    for (from, to) in imports() {
        if let (Some(importer), Some(imported)) = (from.first(), to.first()) {
            assert!(depth(importer) <= depth(imported), "{from:?} imports {to:?}");
        }
    }
}

#[test]
fn the_modules_of_a_folder_import_in_no_circle() {
    let mut edges = BTreeSet::new();
    for (from, to) in imports() {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        if shared < from.len().min(to.len()) {
            edges.insert((from[..=shared].join("::"), to[..=shared].join("::")));
        }
    }
    // An import is part of no circle if nothing imports its importer, or if what it imports has no imports.
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| before.iter().any(|edge| edge.1 == *from) && before.iter().any(|edge| edge.0 == *to));
        if edges == before {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:#?}");
}
