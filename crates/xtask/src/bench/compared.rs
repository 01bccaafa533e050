//! A value of the current build and, with `--baseline`, the same value of the baseline.

use std::iter::{self, Chain, Once};
use std::option;

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Compared<T> {
    pub current: T,
    pub baseline: Option<T>,
}

impl<T> Compared<T> {
    pub fn as_ref(&self) -> Compared<&T> {
        Compared { current: &self.current, baseline: self.baseline.as_ref() }
    }

    pub fn as_mut(&mut self) -> Compared<&mut T> {
        Compared { current: &mut self.current, baseline: self.baseline.as_mut() }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Compared<U> {
        Compared { current: convert(self.current), baseline: self.baseline.map(convert) }
    }

    pub fn try_map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Compared<U>> {
        let current = convert(self.current)?;
        Ok(Compared { current, baseline: self.baseline.map(convert).transpose()? })
    }

    pub fn zip<U>(self, other: Compared<U>) -> Compared<(T, U)> {
        Compared {
            current: (self.current, other.current),
            baseline: self.baseline.zip(other.baseline),
        }
    }
}

impl<T> IntoIterator for Compared<T> {
    type Item = T;
    type IntoIter = Chain<Once<T>, option::IntoIter<T>>;

    fn into_iter(self) -> Self::IntoIter {
        iter::once(self.current).chain(self.baseline)
    }
}
