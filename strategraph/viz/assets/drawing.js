// The page of a drawing. Without scripts, it keeps the still picture that this replaces.

{
  const view = graphView(pageData());
  fill(document.getElementById("drawing"), view.node);
  view.focus();
}
