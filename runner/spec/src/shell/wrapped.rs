//! The commands that a simple command stands for, as `rm x` in `env A=1 /bin/rm x`.

use super::line::read;

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: [&str; 13] = [
    "command", "doas", "env", "exec", "ionice", "nice", "nohup", "setsid", "stdbuf", "sudo",
    "time", "timeout", "xargs",
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
/// The most layers that are taken off one command.
const MAX_DEPTH: usize = 6;
/// A wrapper's own options and values are looked for among this many of its arguments.
const MAX_OWN_ARGUMENTS: usize = 8;

/// Each other way to read a command: without its assignments and wrappers, by its program's bare
/// name, and as the commands of a shell's `-c` text. They serve to find a banned command, and never
/// to allow one.
pub fn wrapped(words: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    unwrap(words, MAX_DEPTH, &mut found);
    found
}

fn unwrap(words: &[String], depth: usize, found: &mut Vec<String>) {
    let start = words.iter().position(|word| !is_assignment(word)).unwrap_or(words.len());
    let ([program, arguments @ ..], 1..) = (&words[start..], depth) else { return };
    let name = program.rsplit('/').next().unwrap_or(program);
    found.push(
        Vec::from_iter([name].into_iter().chain(arguments.iter().map(String::as_str))).join(" "),
    );
    if SHELLS.contains(&name) {
        let is_text_flag =
            |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        if let Some(script) = arguments.iter().skip_while(|word| !is_text_flag(word)).nth(1) {
            found.push(script.clone());
            read(script).commands.iter().for_each(|inner| unwrap(inner, depth - 1, found));
        }
    } else if WRAPPERS.contains(&name)
        && !(name == "command"
            && arguments.first().is_some_and(|flag| flag.eq_ignore_ascii_case("-v")))
    {
        // A word after an option may be its value, as in `sudo -u root rm`, or the program.
        for (place, word) in arguments.iter().enumerate().take(MAX_OWN_ARGUMENTS) {
            if word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || is_assignment(word) {
                continue;
            }
            unwrap(&arguments[place..], depth - 1, found);
            if place == 0 || !arguments[place - 1].starts_with('-') {
                break;
            }
        }
    }
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_inside_its_usual_wrappings() {
        let has_rm =
            |line: &&str| wrapped(&read(line).commands[0]).iter().any(|found| found == "rm x");
        let runs = [
            "A=1 rm x",
            "/bin/rm x",
            "env -i A=1 rm x",
            "timeout -k 1 5s rm x",
            "sudo -u root nice rm x",
            "bash -ec 'cd a && rm x'",
            "xargs -0 rm x",
        ];
        assert_eq!(runs.into_iter().find(|line| !has_rm(line)), None);
        let mentions =
            ["echo rm x", "git rm x", "timeout 5 echo rm x", "command -v rm x", "sh a.sh rm x"];
        assert_eq!(mentions.into_iter().find(has_rm), None);
    }
}
