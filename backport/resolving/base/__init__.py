"""What resolution rules are built from: a conflict's context, proposals and text helpers."""
