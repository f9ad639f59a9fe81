//! Beyond loopback, every port takes only peers that have a certificate.

use serde_json::json;
use tempfile::TempDir;

use super::{Cluster, Setup};
use crate::app::{Process, free_port, joind, numbered};
use crate::tls::Authority;

fn refusal(arguments: &[&str]) -> String {
    let folder = TempDir::new().unwrap();
    let refused = joind().current_dir(&folder).args(arguments).output().unwrap();
    assert!(!refused.status.success());
    String::from_utf8_lossy(&refused.stderr).into()
}

#[test]
fn no_role_listens_beyond_loopback_without_tls() {
    let executor = ["executor", "--scheduler", "http://127.0.0.1:1"];
    for role in [&["scheduler"][..], &executor[..]] {
        // Without --advertise it would go no further either, so nothing is bound whatever the guard does.
        for listen in ["0.0.0.0:0", "[::]:0"] {
            let mut arguments = role.to_vec();
            arguments.extend(["--listen", listen]);
            assert!(refusal(&arguments).contains("--cluster-cert"));
            arguments.push("--no-auth");
            assert!(refusal(&arguments).contains("Add --advertise"));
        }
    }
}

#[test]
fn a_role_does_not_start_with_certificates_that_cannot_work() {
    let (own, other) = (Authority::new(), Authority::new());
    let (cert, key) = (own.file("127.0.0.1.pem"), own.file("127.0.0.1.key"));
    let executor = |scheduler: &str, ca: &str| {
        let mut arguments = vec!["executor", "--scheduler", scheduler, "--cluster-ca", ca];
        arguments.extend(["--cluster-cert", cert.as_str(), "--cluster-key", key.as_str()]);
        refusal(&arguments)
    };
    assert!(executor("https://127.0.0.1:1", &other.file("ca.pem")).contains("127.0.0.1.pem cannot be used"));
    assert!(executor("http://127.0.0.1:1", &own.file("ca.pem")).contains("Write https://"));
    assert!(refusal(&["executor", "--scheduler", "https://127.0.0.1:1"]).contains("Add --cluster-cert"));
}

/// Whether a request that shows this authority's certificate, or none, gets any answer from a port.
fn is_answered(own: &Authority, address: &str, signer: Option<&Authority>) -> bool {
    let files = signer.map(|signer| (signer.file("127.0.0.1.pem"), signer.file("127.0.0.1.key")));
    let mut arguments = vec!["--http2"];
    if let Some((cert, key)) = &files {
        arguments.extend(["--cert", cert.as_str(), "--key", key.as_str()]);
    }
    own.curl(&format!("https://{address}/"), &arguments).is_some()
}

#[test]
fn a_join_runs_under_mutual_tls_and_no_port_answers_a_stranger() {
    let cluster = Cluster::start(Setup {
        has_tls: true,
        flags: &["--cluster-task-size", "128KiB"],
        ..Setup::default()
    });
    cluster.app.upload("a", numbered("left", 0..30_000));
    cluster.app.upload("b", numbered("right", 0..30_000));
    let spec = json!({"from": "a", "joins": [{"dataset": "b", "on": "id", "strategy": "partitioned"}]});
    let [embedded, distributed] = ["embedded", "cluster"].map(|engine| cluster.run_on(engine, &spec));
    assert!(cluster.app.result(&embedded).body == cluster.app.result(&distributed).body);

    let (own, other) = (cluster.authority.as_ref().unwrap(), Authority::new());
    let executor = &cluster.executors[0];
    let scheduler = &cluster.url["https://".len()..];
    for address in [
        scheduler,
        executor.addresses[0].as_str(),
        executor.addresses[1].as_str(),
    ] {
        assert!(is_answered(own, address, Some(own)), "{address}");
        assert!(!is_answered(own, address, Some(&other)), "{address}");
        assert!(!is_answered(own, address, None), "{address}");
    }
    cluster.scheduler.wait_for("a peer is refused", 2);
    executor.process.wait_for("a peer is refused", 4);
}

#[test]
fn an_executor_does_not_work_for_the_scheduler_of_another_authority() {
    let cluster = Cluster::without_executors(Setup {
        has_tls: true,
        ..Setup::default()
    });
    let mut command = joind();
    command
        .args(["executor", "--scheduler", &cluster.url])
        .args(["--listen", &format!("127.0.0.1:{}", free_port())])
        .args(["--task-port", &free_port().to_string(), "--work-dir"])
        .arg(cluster.folder.path().join("stranger"));
    let other = Authority::new();
    let _stranger = Process::start(command.envs(super::tls_variables(Some(&other), "127.0.0.1")));
    cluster.scheduler.wait_for("a peer is refused", 1);
    assert!(cluster.scheduler.lines_with(super::REGISTERED).is_empty());
}
