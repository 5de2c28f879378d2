// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Blocks} from "../src/Blocks.sol";
import {Jobs} from "../src/Jobs.sol";
import {Members} from "../src/Members.sol";
import {Block, SignedSettlement, Terms} from "../src/Records.sol";
import {Signatures} from "../src/Signatures.sol";
import {Settlements} from "../src/Settlements.sol";
import {Member} from "../src/Storage.sol";
import {Consortium} from "./Consortium.sol";

contract BlocksTest is Consortium {
    uint256 private constant ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141;

    function setUp() public {
        found(20, "one");
    }

    function test_BlocksAreLinkedAndChangeStanding() public {
        for (uint64 number = 1; number <= 2; ++number) {
            Terms memory terms = opened(4);
            Block memory block_ = result(terms);
            block_.shares[3].expelled = true;
            bytes32 parent = assay.head();
            commit(0, terms, block_, votes(block_, 3), 0);
            bytes memory linked = abi.encode(parent, number, hasher.ofTerms(terms), hasher.ofBlock(block_), provider(0));
            assert(assay.head() == keccak256(linked) && assay.cached("task") == terms.job);
            commit(0, terms, block_, votes(block_, 3), Settlements.JobNotOpen.selector);
        }
        Member memory last = assay.member(provider(3));
        assert(last.jobs == 2 && last.credits == 20 && last.expulsions == 2);
    }

    /// @dev The votes come from any providers, with repeats, seated or not.
    function testFuzz_AQuorumIsMoreThanTwoThirdsOfTheCommittee(uint8 seats, uint32 voters, uint32 twice) public {
        Terms memory terms = opened(1 + seats % 20);
        uint256 size = terms.seats.length < 16 ? terms.seats.length : 16;
        Block memory block_ = result(terms);
        bytes[] memory signed = new bytes[](40);
        uint256 distinct = 0;
        for (uint256 i = 0; i < 20; ++i) {
            if ((voters >> i) & 1 == 0) continue;
            signed[i] = sign(i, hasher.ofBlock(block_));
            if ((twice >> i) & 1 == 1) signed[20 + i] = signed[i];
            if (i < size) ++distinct;
        }
        commit(0, terms, block_, signed, 3 * distinct > 2 * size ? bytes4(0) : Blocks.NoQuorum.selector);
    }

    function test_AMalleatedVoteDoesNotCount() public {
        Terms memory terms = opened(1);
        Block memory block_ = result(terms);
        bytes[] memory signed = votes(block_, 1);
        (bytes32 r, uint256 s) = abi.decode(signed[0], (bytes32, uint256));
        signed[0] = abi.encodePacked(r, ORDER - s, uint8(55) - uint8(signed[0][64]));
        commit(0, terms, block_, signed, Blocks.NoQuorum.selector);
    }

    function test_VotesDoNotCountInAnotherJob() public {
        Block memory block_ = result(opened(3));
        bytes[] memory signed = votes(block_, 3);
        Terms memory other = opened(3);
        commit(0, other, block_, signed, Blocks.WrongJob.selector);
        block_.job = other.job;
        commit(0, other, block_, signed, Blocks.NoQuorum.selector);
    }

    function test_SignaturesDoNotCountUnderAnotherDeploymentId() public {
        Terms memory terms = opened(3);
        Block memory block_ = result(terms);
        salt = "two";
        commit(0, terms, block_, votes(block_, 3), Blocks.NoQuorum.selector);
        open(draft(3), Jobs.BadConsent.selector);
    }

    function test_SignaturesDoNotCountInAnotherContract() public {
        Terms memory terms = opened(3);
        Block memory block_ = result(terms);
        bytes[] memory signed = votes(block_, 3);
        found(3, "one");
        open(terms, 0);
        commit(0, terms, block_, signed, Blocks.NoQuorum.selector);
    }

    function test_RevocationAndExpulsionDoNotLowerTheQuorum() public {
        Terms memory terms = opened(3);
        Block memory block_ = result(terms);
        block_.shares[2].expelled = true;
        commit(0, terms, block_, votes(block_, 2), Blocks.NoQuorum.selector);
        assay.revoke("2");
        commit(0, terms, block_, votes(block_, 3), Blocks.NoQuorum.selector);
    }

    function testFuzz_EachRankWaitsItsTurn(uint8 rank) public {
        rank = 1 + rank % 15;
        Terms memory terms = opened(16);
        Block memory block_ = result(terms);
        bytes[] memory signed = votes(block_, 11);
        assay.propose(terms, block_, signed);
        wait(5 * uint64(rank) - 1);
        commit(rank, terms, block_, signed, Blocks.NotYourTurn.selector);
        wait(1);
        commit(rank, terms, block_, signed, 0);
    }

    function test_ABackDatedBlockGivesNoRankItsTurn() public {
        Terms memory terms = opened(4);
        Block memory block_ = result(terms);
        block_.time -= 40;
        bytes[] memory signed = votes(block_, 3);
        wait(10 minutes);
        commit(3, terms, block_, signed, Blocks.NotProposed.selector);
        assay.propose(terms, block_, signed);
        commit(1, terms, block_, signed, Blocks.NotYourTurn.selector);
        commit(0, terms, block_, signed, 0);
    }

    function test_OnlyABlockThatTheWinnerCanSendIsProposedAndOnlyOnce() public {
        Terms memory terms = opened(4);
        Block memory block_ = result(terms);
        propose(terms, block_, 2, Blocks.NoQuorum.selector);
        block_.expiry = time;
        propose(terms, block_, 3, Signatures.SignatureExpired.selector);
        propose(terms, result(terms), 3, 0);
        propose(terms, result(terms), 3, Blocks.AlreadyProposed.selector);
    }

    function test_WithoutAnElectionAnyMemberInGoodStandingSendsAtOnce() public {
        Terms memory terms = draft(4);
        (terms.workflow, terms.election) = ("statistics", false);
        open(terms, 0);
        Block memory block_ = result(terms);
        block_.shares[2].expelled = true;
        block_.shares[3].score = type(uint32).max;
        commit(3, terms, block_, votes(block_, 2), Blocks.NoQuorum.selector);
        commit(2, terms, block_, votes(block_, 3), Blocks.NotLeader.selector);
        commit(4, terms, block_, votes(block_, 3), Blocks.NotLeader.selector);
        commit(3, terms, block_, votes(block_, 3), 0);
    }

    function propose(Terms memory terms, Block memory block_, uint256 count, bytes4 refusal) private {
        bytes[] memory signed = votes(block_, count);
        next(HUB, refusal);
        assay.propose(terms, block_, signed);
    }

    function test_TheExpelledTheUnscoredAndOutsidersNeverLead() public {
        Terms memory terms = opened(17);
        Block memory block_ = result(terms);
        block_.shares[0].expelled = true;
        block_.shares[1].score = type(uint32).max;
        block_.shares[16].score = 0;
        bytes[] memory signed = votes(block_, 11);
        commit(0, terms, block_, signed, Blocks.NotLeader.selector);
        commit(1, terms, block_, signed, Blocks.NotLeader.selector);
        commit(16, terms, block_, signed, Blocks.NotLeader.selector);
        commit(99, terms, block_, signed, Blocks.NotLeader.selector);
        commit(2, terms, block_, signed, 0);
    }

    function test_ASoleProviderLeadsUnscoredAndAtOnce() public {
        Terms memory terms = opened(1);
        Block memory block_ = result(terms);
        block_.shares[0].score = type(uint32).max;
        block_.time += 30;
        commit(0, terms, block_, votes(block_, 1), 0);
    }

    function test_ABlockFitsItsJob() public {
        Terms memory terms = opened(2);
        Block memory block_ = result(terms);
        block_.time = time - 61;
        commit(0, terms, block_, votes(block_, 2), Blocks.BadBlockTime.selector);
        block_.time = terms.deadline + 1;
        commit(0, terms, block_, votes(block_, 2), Blocks.BadBlockTime.selector);
        (block_.time, block_.expiry) = (time, time - 1);
        commit(0, terms, block_, votes(block_, 2), Signatures.SignatureExpired.selector);
        block_.shares = result(draft(1)).shares;
        commit(0, terms, block_, votes(block_, 2), Members.BadLength.selector);
        terms.seats = draft(1).seats;
        commit(0, terms, block_, votes(block_, 1), Settlements.WrongTerms.selector);
    }

    function test_ABadSettlementDoesNotStopABlock() public {
        Terms memory terms = opened(3);
        Block memory block_ = result(terms);
        bytes[] memory signed = votes(block_, 3);
        SignedSettlement[] memory settlements = new SignedSettlement[](5);
        settlements[0] = settlement(terms, 2, 40);
        settlements[1] = settlement(terms, 2, 0);
        settlements[2] = settlement(terms, 1, COST + 1);
        settlements[3] = settlement(terms, 0, 0);
        settlements[3].signature = "garbage";
        vm.prank(provider(0));
        assay.commit(terms, block_, signed, settlements);
        assert(assay.height() == 1 && spent(0, 0) == COST && spent(1, 0) == COST && spent(2, 0) == 40);
    }
}
