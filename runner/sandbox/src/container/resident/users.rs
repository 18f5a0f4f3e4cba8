//! An image's users, as an engine reads them: from its own files, and not through its libc.

use std::io;
use std::path::Path;

use crate::container::wire::User;

/// Reads `name`, `uid` or `name:group`. A number need not be listed, and no name at all is root.
pub(super) fn identify(written: &str) -> io::Result<User> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let mut user =
        in_tables(written, &read("/etc/passwd"), &read("/etc/group")).map_err(io::Error::other)?;
    user.home = user.home.filter(|home| home != "/" && Path::new(home).is_dir());
    Ok(user)
}

fn in_tables(written: &str, passwd: &str, group: &str) -> Result<User, String> {
    let (name, group_name) = written.split_once(':').unwrap_or((written, ""));
    let name = if name.is_empty() { "0" } else { name };
    let (users, groups) = (rows(passwd, 6), rows(group, 4));
    let number = |text: &str| text.parse::<u32>().ok();
    let listed = users.iter().find(|row| row[0] == name || row[2] == name);
    let uid = match listed {
        Some(row) => number(row[2]),
        None => number(name).or((name == "root").then_some(0)),
    };
    let gid = match group_name {
        "" => Some(listed.and_then(|row| number(row[3])).unwrap_or(0)),
        named => number(groups.iter().find(|row| row[0] == named).map_or(named, |row| row[2])),
    };
    let is_member = |row: &&Vec<&str>| {
        listed.is_some_and(|own| row[3].split(',').any(|member| member == own[0]))
    };
    Ok(User {
        uid: uid.ok_or_else(|| format!("the image has no user `{name}`"))?,
        gid: gid.ok_or_else(|| format!("the image has no group `{group_name}`"))?,
        groups: groups.iter().filter(is_member).filter_map(|row| number(row[2])).collect(),
        home: listed.map(|row| row[5].to_owned()),
    })
}

fn rows(table: &str, fields: usize) -> Vec<Vec<&str>> {
    table
        .lines()
        .map(|line| line.split(':').collect::<Vec<_>>())
        .filter(|row| row.len() >= fields)
        .collect()
}

/// The first line names a user, and the others are both tables. An id is one that they hold.
#[cfg(fuzzing)]
pub(crate) fn fuzz_users(text: &str) {
    let (written, table) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(user) = in_tables(written, table, table) else { return };
    for id in user.groups.into_iter().chain([user.uid, user.gid]) {
        assert!(id == 0 || text.contains(&id.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_a_name_or_a_number_with_an_optional_group() {
        let passwd = "root:x:0:0::/root:/bin/sh\nbroken\nana:x:1000:100::/home/ana:/bin/sh\n";
        let group = "users:x:100:\nsudo:x:27:bob,ana\n";
        let read = |written| {
            in_tables(written, passwd, group).map(|user| (user.uid, user.gid, user.groups))
        };
        assert_eq!(read(""), Ok((0, 0, vec![])));
        assert_eq!(read("ana"), Ok((1000, 100, vec![27])));
        assert_eq!(read("1000:sudo"), Ok((1000, 27, vec![27])));
        assert_eq!(read("7:8"), Ok((7, 8, vec![])));
        assert_eq!(read("bob"), Err("the image has no user `bob`".into()));
        assert_eq!(read("ana:wheel"), Err("the image has no group `wheel`".into()));
    }
}
