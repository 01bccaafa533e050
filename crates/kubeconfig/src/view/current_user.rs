//! Finding the current context's entries without parsing every entry. A shell prompt has about a
//! millisecond for this, and parsing 40 contexts takes four.

use std::path::Path;

use super::{Context, Kubeconfig, User};
use crate::document::Document;
use crate::{Error, FileList, Section, encoding, file};

impl Kubeconfig {
    /// The user of the current context, if there is one. Unlike [`Self::load`], this may overlook
    /// a mistake in another entry.
    pub fn load_current_user(files: &FileList) -> Result<Option<User>, Error> {
        let mut config = load_current(files, false)?;
        let user = current_context(&config).and_then(|context| context.user.clone());
        Ok(user.and_then(|name| config.users.remove(&name)))
    }

    /// A config that has the current context with its cluster and user, and may lack any other
    /// entry. Unlike [`Self::load`], this may overlook a mistake in another entry.
    pub fn load_current_context(files: &FileList) -> Result<Self, Error> {
        load_current(files, true)
    }
}

fn load_current(files: &FileList, with_cluster: bool) -> Result<Kubeconfig, Error> {
    let mut texts = Vec::new();
    for path in files.paths() {
        if let Some(bytes) = file::read_if_present(path)? {
            texts.push((path.as_path(), encoding::decode(&bytes, path)?));
        }
    }
    let outlines: Vec<_> = texts.iter().map(|(path, text)| (*path, outline(text))).collect();
    // An excerpt cannot be parsed if it has an alias whose anchor was left out.
    load_current_excerpts(&outlines, with_cluster).or_else(|_| Kubeconfig::load(files))
}

fn current_context(config: &Kubeconfig) -> Option<&Context> {
    config.contexts.get(config.current_context.as_ref()?)
}

/// Identifies one cluster, context or user.
#[derive(Clone, Copy)]
struct EntryName<'a> {
    section: Section,
    name: &'a str,
}

/// Each excerpt gives the names of the entries that the next one needs.
fn load_current_excerpts(
    outlines: &[(&Path, Vec<Block<'_>>)],
    with_cluster: bool,
) -> Result<Kubeconfig, Error> {
    let Some(name) = load_excerpts(outlines, &[])?.current_context else {
        return Ok(Kubeconfig::default());
    };
    let mut entries = vec![EntryName { section: Section::Contexts, name: &name }];
    let config = load_excerpts(outlines, &entries)?;
    if let Some(Context { cluster, user, .. }) = current_context(&config) {
        entries.extend(user.iter().map(|name| EntryName { section: Section::Users, name }));
        if with_cluster {
            entries.push(EntryName { section: Section::Clusters, name: cluster });
        }
    }
    load_excerpts(outlines, &entries)
}

/// A run of whole lines: one entry of a block-style list, or with no section anything else.
struct Block<'a> {
    section: Option<Section>,
    text: &'a str,
}

/// Splits a file at its top-level keys, and at the dashes of the three lists.
fn outline(text: &str) -> Vec<Block<'_>> {
    let mut starts = vec![(0, None)];
    let mut offset = 0;
    let mut list = None;
    let mut dash_column = None;
    for line in text.split_inclusive('\n') {
        let content = line.trim_start_matches(' ');
        let column = line.len() - content.len();
        if content.starts_with("- ") || content.trim_end() == "-" {
            if list.is_some() && column == *dash_column.get_or_insert(column) {
                starts.push((offset, list));
            }
        } else if column == 0 && !line.starts_with(['#', '\r', '\n']) {
            let key = line.trim_end().strip_suffix(':');
            list = Section::ALL.into_iter().find(|section| key == Some(section.list_key()));
            dash_column = None;
            starts.push((offset, None));
        }
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([text.len()]);
    let block = |(&(start, section), end)| Block { section, text: &text[start..end] };
    starts.iter().zip(ends).map(block).collect()
}

/// Parses each file without the entries that cannot be one of `entries`.
fn load_excerpts(
    outlines: &[(&Path, Vec<Block<'_>>)],
    entries: &[EntryName<'_>],
) -> Result<Kubeconfig, Error> {
    // A name may be spelled differently in the text: folded at a space, with a doubled quote, with
    // an escape, or as an alias.
    let may_have_name = |text: &str, name: &str| {
        name.contains([' ', '\'', '\n']) || text.contains(name) || text.contains(['\\', '*'])
    };
    let is_needed = |block: &&Block<'_>| {
        block.section.is_none_or(|section| {
            entries
                .iter()
                .any(|entry| entry.section == section && may_have_name(block.text, entry.name))
        })
    };
    let mut config = Kubeconfig::default();
    for (path, blocks) in outlines {
        let excerpt: String = blocks.iter().filter(is_needed).map(|block| block.text).collect();
        config.merge_document(&Document::parse(excerpt.as_bytes(), path)?)?;
    }
    Ok(config)
}
