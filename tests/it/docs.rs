//! The documents say what the product does.

use std::process::Command;

use serde_json::{Value, json};

use crate::app::{App, in_project};

fn read(path: &str) -> String {
    std::fs::read_to_string(in_project(path)).unwrap()
}

fn printed(command: &mut Command) -> String {
    let output = command.env("no_proxy", "*").output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

#[test]
fn openapi_yaml_is_what_the_handlers_describe() {
    let served = App::start(&[]).get("/openapi.yaml").ok().text();
    if std::env::var_os("JOIND_TEST_REWRITE").is_some() {
        std::fs::write(in_project("openapi.yaml"), &served).unwrap();
    }
    assert!(
        served == read("openapi.yaml"),
        "openapi.yaml has drifted: run JOIND_TEST_REWRITE=1 cargo test openapi"
    );
}

#[test]
fn a_generated_client_may_leave_out_what_the_server_does_not_need() {
    let api: Value = serde_norway::from_str(&read("openapi.yaml")).unwrap();
    let operations = api["paths"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|path| path.as_object().unwrap().values());
    let parameters = operations
        .filter_map(|operation| operation["parameters"].as_array())
        .flatten();
    let needed: Vec<_> = parameters
        .filter(|p| p["in"] == "query" && p["required"] == true)
        .map(|p| &p["name"])
        .collect();
    assert_eq!(needed, ["by", "with"]);
}

#[test]
fn openapi_yaml_has_no_bare_word_that_older_readers_take_for_a_boolean() {
    for line in read("openapi.yaml").to_lowercase().lines() {
        let mut scalars = line
            .trim_start_matches([' ', '-'])
            .trim_end_matches(':')
            .splitn(2, ": ");
        assert!(
            !scalars.any(|word| ["on", "off", "yes", "no", "y", "n"].contains(&word)),
            "{line}"
        );
    }
}

#[test]
fn every_option_flag_and_code_can_be_looked_up() {
    let pages = std::fs::read_dir(in_project("docs"))
        .unwrap()
        .filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok());
    let (manual, api): (String, Value) = (pages.collect(), serde_norway::from_str(&read("openapi.yaml")).unwrap());
    let (schemas, mut names) = (&api["components"]["schemas"], Vec::new());
    for list in ["Code", "WarningCode"] {
        names.extend(
            schemas[list]["enum"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| name.as_str().unwrap().to_owned()),
        );
    }
    for body in ["JobSpec", "JoinSpec", "FuzzySpec", "OutputSpec"] {
        names.extend(schemas[body]["properties"].as_object().unwrap().keys().cloned());
    }
    names.extend(joind::model::read_options::ReadOptions::KNOWN.map(|(name, _)| name.into()));
    for command in ["serve", "scheduler", "executor"]
        .into_iter()
        .take(if cfg!(feature = "cluster") { 3 } else { 1 })
    {
        let help = printed(crate::app::joind().args([command, "--help"]));
        names.extend(
            help.lines()
                .filter_map(|line| line.split_whitespace().next())
                .filter(|word| word.starts_with("--"))
                .map(String::from),
        );
    }
    names.retain(|name| !manual.contains(&format!("`{name}`")) && !manual.contains(&format!("`{name} ")));
    assert_eq!(names, [""; 0]);
}

/// A unit test of the functions checks that each has a row in these tables.
#[test]
fn every_example_of_an_expression_holds() {
    let (app, page) = (App::start(&[]), read("docs/expressions.md"));
    app.upload("one", "n,m\n1,2\n");
    let tables = page.split("\n\n").filter(|block| block.starts_with("| "));
    let of_examples = tables.filter(|table| !table.starts_with("| aggregate |"));
    let rows = Vec::from_iter(of_examples.flat_map(|table| table.lines().skip(2)));
    assert!(rows.len() > 70, "only {} examples were found", rows.len());
    let wrong = |row: &str| {
        let cells = row.strip_prefix("| `").and_then(|row| row.strip_suffix("` |"));
        let Some((sql, expected)) = cells.and_then(|cells| cells.split_once("` | `")) else {
            return Some(format!("{row} is not an expression and its value\n"));
        };
        let select = json!([{"expr": sql.replace("\\|", "|"), "as": "value"}]);
        let spec = json!({"from": "one", "select": select, "output": {"format": "jsonl"}});
        let found = app.call("POST", "/v1/join", spec.to_string()).text();
        (found != format!("{{\"value\":{expected}}}\n")).then(|| format!("{sql} gives {found}"))
    };
    assert_eq!(rows.into_iter().filter_map(wrong).collect::<String>(), "");
}

/// Runs each `sh` block that calls the server or a recipe, and compares what it prints with a `text` block after it.
fn run_page(path: &str) {
    let (app, folder, page) = (App::start(&[]), tempfile::tempdir().unwrap(), read(path));
    std::os::unix::fs::symlink(in_project("examples"), folder.path().join("examples")).unwrap();
    let (blocks, mut ran): (Vec<_>, _) = (page.split("```").skip(1).step_by(2).collect(), 0);
    for (n, block) in blocks.iter().enumerate() {
        let Some(script) = block.strip_prefix("sh\n").filter(|script| {
            ["localhost:8080", "examples/hadoop/", "run-job"]
                .iter()
                .any(|call| script.contains(call))
        }) else {
            continue;
        };
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", &script.replace("localhost:8080", &app.url)]);
        let output = printed(shell.current_dir(&folder).env("JOIND_URL", &app.url));
        assert!(
            !output.contains("\"status\":4") && !output.contains("\"status\":5"),
            "{script}\n{output}"
        );
        if let Some(expected) = blocks.get(n + 1).and_then(|block| block.strip_prefix("text\n")) {
            assert_eq!(output.trim_end(), expected.trim_end(), "{path}:\n{script}");
        }
        ran += 1;
    }
    assert!(ran > 0, "{path} has no commands");
}

#[test]
fn the_commands_in_the_documents_print_what_they_show() {
    [
        "README.md",
        "docs/datasets.md",
        "docs/jobs.md",
        "docs/matching.md",
        "docs/recipes.md",
        "docs/sql.md",
        "docs/types.md",
        "docs/views.md",
    ]
    .into_iter()
    .for_each(run_page);
}

#[test]
fn the_quickstart_prints_a_join() {
    let mut script = Command::new(in_project("examples/quickstart.sh"));
    assert!(printed(script.env("JOIND_BIN", env!("CARGO_BIN_EXE_joind"))).contains("id,name,city\n1,Ines,Graz\n"));
}

#[test]
fn the_dashboard_and_the_api_browser_are_built_in() {
    let app = App::start(&[]);
    let page = app.get("/").ok();
    assert!(
        page.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    let root = in_project("src/http/dashboard");
    let mut paths = vec![root.clone()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending != "ts") {
            let name = path.strip_prefix(&root).unwrap().display();
            assert!(app.get(&format!("/dashboard/{name}")).ok().body == std::fs::read(&path).unwrap());
        }
    }
    assert!(app.get("/docs/swagger-ui-bundle.js").ok().body.len() > 100_000);
}
