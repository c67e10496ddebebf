// A few words set a genre or a language, and the model does the rest.
#include "generate/phrases.h"

#include "base/numbers.h"

static const char *const prose[] = {
    "It was late in the autumn when",
    "\"I don't believe a word of it,\" said",
    "CHAPTER IV.\n\nThe old",
    "She had never meant to",
    "My dear friend,\n\nI write to you",
    "The last time I saw my grandfather, he",
    "In the year 1791, the",
    "Officials said on Tuesday that",
    "Abstract\n\nWe study",
    "The patient, a 54-year-old",
    "Theorem 2.1. Let",
    "Problem: A train leaves",
    "Section 4. (a) No person shall",
    "Preheat the oven",
    "lol so yesterday my",
    "Re: strange problem after the upgrade\n\n",
    "To install the package, run",
    "NAME\n",
    "Troubleshooting\n---------------\n\nIf the",
    "Shares of the company fell",
    "What philosophers mean by",
    "Beneath the hill the river ran,\n",
    "INT. KITCHEN - NIGHT\n\n",
    "| Year | Country |",
    "The species is found in",
    "Q: Why does",
    "With two minutes left in the match,",
    "\"Well, now,\" he says, \"I ain't",
    "I bought this last month and",
    "The protocol works as follows.",
    "Quotations\n\n\"",
    "And it came to pass that",
};

static const char *const code[] = {
    "import os\nimport sys\n",
    "    def _",
    "class",
    "#include <stdio.h>\n",
    "static int",
    "template <typename T>\n",
    "package main\n\nimport (",
    "use std::",
    "public final class",
    "export async function",
    "const {",
    "#!/bin/bash\n",
    "SELECT",
    "<!DOCTYPE html>\n",
    "{\n  \"",
    "version: 2\n",
    "\\documentclass{article}\n",
    "diff --git a/",
    "    try:\n",
    "        if not self.",
    "<?php\n",
    "2019-03-14 09:26:53 ERROR",
};

// The most widely written languages have a story and a factual text each.
static const char *const languages[] = {
    "Es war schon spät am Abend, als der alte Mann",
    "Il était déjà tard lorsque la jeune femme",
    "Aquella mañana, cuando llegaron al pueblo,",
    "那天早上，他走进房间的时候，",
    "Был уже поздний вечер, когда старик",
    "その日の朝、彼女は駅へ向かいながら、",
    "Naquela manhã, quando chegaram à cidade,",
    "Quella sera, mentre tornava a casa,",
    "Wie die Behörden am Montag mitteilten, sind",
    "Selon une étude publiée cette semaine, les",
    "Para configurar el sistema, primero hay que",
    "研究表明，这种方法的主要优点是",
    "Как сообщили в понедельник в министерстве,",
    "この機能を使うには、まず",
    "Segundo o relatório divulgado ontem, o",
    "La storia della città risale al",
    "그날 아침, 그는 학교에 가는 길에",
    "في صباح ذلك اليوم، قال الرجل إن",
    "उस दिन सुबह जब वह घर से निकला, तो",
    "Het was al laat op de avond toen de",
    "Tego ranka, gdy wyszedł z domu, zobaczył",
    "O sabah evden çıktığında, yaşlı adam",
    "Sáng hôm đó, khi anh ấy đến thành phố,",
    "Pada pagi hari itu, ketika mereka tiba di",
    "Того ранку, коли вона вийшла з дому,",
    "Det var sent på kvällen när den gamle mannen",
    "Toho rána, když vyšel z domu, uviděl",
    "آن روز صبح، وقتی از خانه بیرون رفت،",
    "เช้าวันนั้น เมื่อเขาออกจากบ้าน",
    "Εκείνο το πρωί, όταν βγήκε από το σπίτι,",
    "באותו בוקר, כשיצא מהבית, הוא",
    "Sinä aamuna, kun hän lähti kotoa,",
};

static const char *const requests[] = {
    "",
    "Write a short story about",
    "Explain why",
    "How do I",
    "Write a function that",
    "Solve this step by step:",
    "What is the difference between",
    "I need advice. My",
    "Fix the bug in this code:\n\n",
    "Summarize this text:\n\n",
    "Translate into",
    "Write an email to",
    "Kannst du mir erklären, warum",
    "Peux-tu m'expliquer comment",
    "¿Puedes explicarme por qué",
    "请解释一下为什么",
    "Объясни, пожалуйста, почему",
    "Hi!",
};

static const char *const tool_requests[] = {
    "What is the weather in Lisbon tomorrow?",
    "Find recent papers on coral bleaching.",
    "Which files here are larger than 1 GB?",
    "What does setup.cfg say?",
};

#define TOOL(name, description, parameter)                                                                    \
    "[{\"type\": \"function\", \"function\": {\"name\": \"" name "\", \"description\": \"" description "\", " \
    "\"parameters\": {\"type\": \"object\", \"properties\": {\"" parameter "\": {\"type\": \"string\", "      \
    "\"description\": \"The " parameter ".\"}}, \"required\": [\"" parameter "\"]}}}]"

const char *const tool_definitions[COUNT_OF(tool_requests)] = {
    TOOL("get_weather", "Gives a forecast.", "city"),
    TOOL("search", "Searches the web.", "query"),
    TOOL("run_shell", "Runs a command.", "command"),
    TOOL("read_file", "Reads a file.", "path"),
};

const Phrases all_phrases[PHRASE_KINDS] = {
    [PHRASES_PROSE] = {prose, COUNT_OF(prose)},
    [PHRASES_CODE] = {code, COUNT_OF(code)},
    [PHRASES_LANGUAGES] = {languages, COUNT_OF(languages)},
    [PHRASES_REQUESTS] = {requests, COUNT_OF(requests)},
    [PHRASES_TOOL_REQUESTS] = {tool_requests, COUNT_OF(tool_requests)},
};
