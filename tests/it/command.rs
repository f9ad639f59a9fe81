//! `joind join`.

use std::io::Write;
use std::process::{Output, Stdio};

use tempfile::TempDir;

use crate::app::{joind, until};

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("people.2026.csv", "id;name\n1;Ada Lind\n2;Bo Ek\n"),
        ("towns.csv", "person,town\n1,Oslo\n"),
        ("typed.csv", "who,n\nADA LIND ,5\n"),
        ("bad.csv", "id,n\n1,2\n2,3,4\n"),
        (
            "job.json",
            r#"{"from": {"union": ["t*s"], "source_column": "file"}, "select": ["town", "file"]}"#,
        ),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn run(folder: &TempDir, words: &str) -> Output {
    let mut command = joind();
    command
        .arg("join")
        .args(words.split(' '))
        .current_dir(folder)
        .env("TMPDIR", folder.path());
    command.output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

#[test]
fn flags_and_a_spec_describe_the_job() {
    let folder = folder();
    for (words, expected) in [
        (
            "people.2026.csv towns.csv --on id=person --type anti",
            "id,name\n2,Bo Ek\n",
        ),
        (
            "people.2026.csv typed.csv --on name=who --normalize trim,case --type semi",
            "id,name\n1,Ada Lind\n",
        ),
        (
            "people.2026.csv typed.csv --fuzzy name=who --type semi --write header=false",
            "1,Ada Lind\n",
        ),
        (
            "people.2026.csv --read people_2026.type.id=text --write format=jsonl",
            "{\"id\":\"1\",\"name\":\"Ada Lind\"}\n",
        ),
        (
            "towns.csv towns.csv --on person",
            "person,town,town_towns_2\n1,Oslo,Oslo\n",
        ),
        ("towns.csv --spec job.json", "town,file\nOslo,towns\n"),
    ] {
        let output = run(&folder, words);
        assert!(text(&output.stdout).starts_with(expected), "{words}: {output:?}");
        assert!(text(&output.stderr).trim_end().ends_with(['w', 's']), "{output:?}");
    }
}

#[test]
fn a_pattern_is_stacked_and_its_files_are_not_joined_by_mistake() {
    let folder = folder();
    for (name, rows) in [("sales-1.csv", "person,n\n1,5\n"), ("sales-2.csv", "n,person\n6,1\n")] {
        std::fs::write(folder.path().join(name), rows).unwrap();
    }
    for (words, expected) in [
        (
            "sales-*.csv towns.csv --on person",
            "person,n,town\n1,5,Oslo\n1,6,Oslo\n",
        ),
        ("./sales-*.csv --read sales.header=true", "person,n\n1,5\n1,6\n"),
        ("sales-1.csv sales-2.csv --on person", "person,n,n_sales-2\n1,5,6\n"),
        (
            "towns.csv sales-1.csv sales-2.csv --on person --type anti",
            "person,town\n",
        ),
    ] {
        assert_eq!(text(&run(&folder, words).stdout), expected, "{words}");
    }
    for (words, said) in [
        ("sales-1.csv sales-2.csv towns.csv --on person", "a pattern in quotes"),
        ("towns.csv sales-1.csv sales-2.csv --on person", "a pattern in quotes"),
        ("costs-*.csv", "No file fits"),
        ("sales-*.csv -o sales-2.csv", "Choose another -o"),
    ] {
        let output = run(&folder, words);
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(said),
            "{output:?}"
        );
    }
}

#[test]
fn the_ending_gives_the_format() {
    let folder = folder();
    for ending in ["csv.gz", "TSV", "json", "jsonl.zst", "parquet", "avro", "arrow", "xlsx"] {
        assert_eq!(
            text(&run(&folder, &format!("towns.csv -o out.{ending}")).stderr),
            "1 row\n"
        );
        assert_eq!(
            text(&run(&folder, &format!("out.{ending}")).stdout),
            "person,town\n1,Oslo\n",
            "{ending}"
        );
    }
}

#[test]
fn partitions_are_written_only_under_the_name_of_a_zip() {
    let folder = folder();
    let partitioned = |out: &str| run(&folder, &format!("towns.csv --write partition_by=town{out}"));
    let refused = partitioned(" -o out.csv");
    assert!(text(&refused.stderr).contains("End OUT in .zip"), "{refused:?}");
    assert!(refused.status.code() == Some(1) && !folder.path().join("out.csv").exists());
    assert!(partitioned(" -o out.ZIP").status.success());
    for out in ["", " -o -"] {
        assert!(partitioned(out).stdout.starts_with(b"PK"), "{out}");
    }
}

#[test]
fn a_failure_names_flags_and_leaves_the_old_file() {
    let folder = folder();
    for (words, said) in [
        ("bad.csv", "--read bad.on_bad_row=skip"),
        ("towns.csv typed.csv --on twon=who", "Did you mean \"town\"?"),
        ("towns.csv typed.csv --on town=who --type lfet", "--type: Unknown value"),
        ("towns.csv --read town.header=true", "Did you mean \"towns\"?"),
        ("missing.csv", "missing.csv cannot be read"),
        ("towns.csv typed.csv --spec job.json", "does not use the file typed"),
    ] {
        let output = run(&folder, &format!("{words} -o job.json"));
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(said),
            "{output:?}"
        );
    }
    assert_eq!(run(&folder, "towns.csv -o out.pdf").status.code(), Some(1));
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
    assert!(
        std::fs::read_to_string(folder.path().join("job.json"))
            .unwrap()
            .contains("union")
    );
}

#[test]
fn a_warning_names_flags_and_keeps_the_users_text() {
    let folder = folder();
    std::fs::write(folder.path().join("odd.csv"), "id,pass sheet or not\n1,2\n2,NA\n3,4\n").unwrap();
    for (words, said) in [
        ("odd.csv", "pass --read 'odd.type.pass sheet or not=text'.\n"),
        ("bad.csv --read bad.on_bad_row=skip", "bad: 1 row was skipped.\n"),
        ("towns.csv typed.csv --on person=who", "unless --normalize has zeros"),
        ("towns.csv typed.csv --on town=who", "--type anti shows the unmatched"),
    ] {
        let output = run(&folder, words);
        assert!(text(&output.stderr).contains(said), "{output:?}");
    }
}

#[test]
fn without_keys_it_prints_the_likely_ones() {
    let output = run(&folder(), "people.2026.csv towns.csv");
    assert_eq!(
        (output.status.code(), text(&output.stdout)),
        (Some(2), "--on id=person\n")
    );
}

#[test]
fn it_reads_standard_input_and_leaves_nothing_when_it_is_ended() {
    let folder = folder();
    let start = |words: &[&str]| {
        let mut command = joind();
        command.arg("join").args(words).current_dir(&folder);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut piped = start(&["-", "towns.csv", "--on", "person"]);
    piped.stdin.take().unwrap().write_all(b"person\n1\n").unwrap();
    assert_eq!(text(&piped.wait_with_output().unwrap().stdout), "person,town\n1,Oslo\n");

    let mut waiting = start(&["-", "-o", "out.csv"]);
    let _open = waiting.stdin.take();
    until(|| folder.path().read_dir().unwrap().count() == 6);
    rustix::process::kill_process(rustix::process::Pid::from_child(&waiting), rustix::process::Signal::INT).unwrap();
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
}
