//! The manual's examples and links.
//!
//! A code block with a file's name after its language is written as that file. One marked `sh run`
//! is run line by line, and must exit 0 or as its comment says. Any other plain `yaml` must validate.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, repository};

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let folders =
        ["docs", "docs/reference"].map(|folder| std::fs::read_dir(repository(folder)).unwrap());
    let docs = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([repository("README.md").into()]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

#[test]
fn each_example_does_what_its_page_says() {
    let mut commands = 0;
    for (page, text) in pages() {
        let project = Project::new();
        std::os::unix::fs::symlink(
            env!("CARGO_BIN_EXE_proofmark"),
            project.path("../bin/proofmark"),
        )
        .unwrap();
        for (label, body) in
            text.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
        {
            match label.split_once(' ') {
                Some(("sh", "run")) => {
                    for line in body.lines() {
                        let mut shell = Command::new("/bin/sh");
                        let ran = shell
                            .args(["-c", line])
                            .current_dir(project.path(""))
                            .env_clear()
                            .env("PATH", project.path("../bin"))
                            .output()
                            .unwrap();
                        let expected =
                            line.split_once("# exit ").map_or(0, |(_, code)| code.parse().unwrap());
                        assert_eq!(
                            ran.status.code(),
                            Some(expected),
                            "{page:?}: {line}\n{}",
                            String::from_utf8_lossy(&ran.stderr)
                        );
                        commands += 1;
                    }
                }
                Some((_, name)) => drop(project.write(name, body)),
                None if label == "yaml" => {
                    let name = if body.starts_with("providers:") {
                        "proofmark.yaml"
                    } else {
                        "example.yaml"
                    };
                    project
                        .write("company-root.pem", "")
                        .write(name, body)
                        .proofmark(&["validate", name])
                        .exits(0);
                }
                None => {}
            }
        }
    }
    assert!(commands > 10);
}

#[test]
fn each_link_leads_to_a_file_and_its_heading() {
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?}: {link}");
            let is_it = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-")
                        == anchor
            };
            assert!(
                anchor.is_empty() || std::fs::read_to_string(target).unwrap().lines().any(is_it),
                "{page:?}: {link}"
            );
        }
    }
}
