// Typeset only what the Markdown extension marked as mathematics.
window.MathJax = { options: { ignoreHtmlClass: ".*|", processHtmlClass: "arithmatex" } };
